# The logs of github.com/dfki-ric-underactuated-lab/torque_limited_simple_pendulum.
# Give data_measured*.csv as the log; the commands are in data_desired*.csv, row for row.
format_version: 1
time: {column: time, unit: s}
position: position
velocity: velocity
effort: torque
command:
  columns: torque
  unit: Nm
  file: {name: data_desired, replaces: data_measured}
