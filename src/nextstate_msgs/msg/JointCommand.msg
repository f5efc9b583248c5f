# For drives that take their gains with each command. Every array follows `name`, in SI units:
#   torque = stiffness * (position - q) + damping * (velocity - dq) + effort

string[] name
float64[] position
float64[] velocity
float64[] stiffness  # all zero: the robot is passive, and only damps
float64[] damping
float64[] effort
