# The online estimate of the physics layer's parameters.

uint64 tick
float64 stamp         # s, of that tick's measurement
string model_id       # the model that it started from; empty for the description alone
string[] names
float64[] values      # corrections to the description, in SI units
float64[] deviations  # one standard deviation each
uint32 delay          # ticks
float64 delay_fraction  # of a tick, by which a floating robot's delay is longer still
float64 lag           # s
float64 timing_deviation  # s, of delay and lag together
