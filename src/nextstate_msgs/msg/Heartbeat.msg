# Tells the watchdog that the monitor is alive.

string mode
float64[] command  # the last one sent; empty if none was
uint32 takeover    # the watchdog's takeover that a person has since reset, or 0
