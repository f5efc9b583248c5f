# The logs of github.com/dfki-ric-underactuated-lab/double_pendulum (trajectory*.csv).
# vel_meas is left out: on builds C.0 and C.1 it is a backward difference of pos_meas, so it lags.
format_version: 1
joints: [Joint1, Joint2]
time: {column: time, unit: s}
position: [pos_meas1, pos_meas2]
effort: [tau_meas1, tau_meas2]
command: {columns: [tau_con1, tau_con2], unit: Nm}
