# The Dynamixel XL330 logs of github.com/Rhoban/bam: a position servo, at times switched off.
# speed is left out, since it lags the position by about 20 ms. There is no torque signal.
format_version: 1
records: entries
time: {column: timestamp, unit: s}
position: position
command: {columns: goal_position, unit: rad}
powered: torque_enable
