format_version: 1
effects:
- {start: 0.0, kind: motor_gain, gain: 0.85}
