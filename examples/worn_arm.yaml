# A reality gap for the iiwa: a tool that the description lacks, and worn, late motors.
format_version: 1
effects:
  - {kind: payload, mass: 1.5}
  - {kind: motor_gain, gain: 0.85}
  - {kind: friction, dry: 0.5}
  - {kind: delay, seconds: 0.01}
  - {kind: sensor_noise, position: 0.0001, velocity: 0.005}
