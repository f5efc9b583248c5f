# What the monitor did on one tick. Efforts are full torques, gravity included.

Tick tick
string mode         # disarmed, running, caution or fallback
float64[] command   # after limits; empty when nothing was sent
float64[] proposed  # empty when the monitor acted without a proposal
float64[] disturbance  # the proposal's
float64 authority 1.0  # likewise
float64 bandwidth 1.0  # likewise
float64[] contact  # likewise
