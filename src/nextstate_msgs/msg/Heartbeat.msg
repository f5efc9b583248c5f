# What the monitor and the watchdog tell each other on every tick.

string mode
float64[] command  # the last one sent, gravity included; empty while the sender is silent
uint32 takeover    # from the watchdog: names this takeover. From the monitor: the last one reset
float64[] contact  # the part of the command that a fallback sheds
bool gave_up       # the monitor has asked for the stop action
