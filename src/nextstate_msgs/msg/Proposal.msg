# The command that the inverse model asks the monitor to send.

Tick tick
float64[] command
float64 familiarity  # 1 within the network's training data, falling to 0 away from it
float64[] disturbance  # N m that a floating robot's command allows for
float64 authority 1.0  # the share of the corrections that is applied; 0 is direct
float64 bandwidth 1.0  # the share of their usual bandwidth at which the filters run
float64[] contact  # N m that adaptation adds along a direction that is blocked; empty for none
float64[] action  # the policy's own part of the command, if the drives take gains
float64[] gains  # as in Desired
float64[] touch  # likewise
