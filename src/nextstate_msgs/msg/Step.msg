# What the monitor did on one tick. Efforts are full torques, gravity included.

Tick tick
string mode         # disarmed, posture, running, caution or fallback
float64[] command   # after limits; empty when nothing was sent, or in control under other gains
float64[] proposed  # empty when the monitor acted without a proposal
float64[] disturbance  # the proposal's
float64 authority 1.0  # likewise
float64 bandwidth 1.0  # likewise
float64[] contact  # likewise
bool halts  # a walker is to come to rest, for a posture to take over
float64[] touch  # the proposal's
float64[] external  # the wrench on an arm's tool, its six deviations, and the torques on the joints
