format_version: 1
effects:
- start: 0.0
  kind: payload
  mass: 0.3
  offset: [0.0, 0.0, 0.1]
- {start: 0.0, kind: friction, dry: 0.2, viscous: 0.0}
- {start: 0.0, kind: delay, seconds: 0.01, jitter: 0.0}
- {start: 0.0, kind: sensor_noise, position: 0.0001, velocity: 0.002}
- start: 0.0
  kind: cable
  radius: [0.04, -0.04]
  stiffness: 500.0
  slack: 0.0
