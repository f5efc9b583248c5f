# Where the source simulator goes under the policy's action.

Tick tick
float64[] start_position  # the state predicted for when this tick's command takes effect
float64[] start_velocity
float64[] start_base      # as in Tick
float64[] action          # the policy's command
float64[] next_position   # the source simulator one tick after the start
float64[] next_velocity
float64[] next_base
string layers             # which corrections to add: nextstate.ticks.Layers as JSON
float64[] direct          # the action for the state as measured; empty if the policy cannot tell
float64[] goal_position   # what the task wants at the start; empty if it does not say
float64[] goal_velocity
float64 lead              # s from the measurement to the start
float64[] gains           # stiffnesses, then dampings; empty for the robot file's
float64[] touch           # at surfaces that the tool may touch: the source's wrench on it, then the
                          # 6 x 6 matrix that leaves of a wrench what their push cannot account for
