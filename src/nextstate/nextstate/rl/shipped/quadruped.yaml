# A quadruped on position servos learns to follow velocities at a trot, from scratch.
steps: 2000000
checks: 5
ppo:
  robots: 128
  horizon: 24
  batch: 768
  epochs: 4
  discount: 0.96
  step_size: 0.04
  noise: 0.3
  layers: [128, 128]
reward:
  action_rate: 0.02
  energy: 0.03
  tilt: 5
  wobble: 0.02
  bounce: 0.5
  pose: 0.1
  drag: 0.1
  fall: 5
start: {position: 0.2, velocity: 1, base_velocity: 0.5}
ranges:
  mass: [0.9, 1.2]
  motor_gain: [0.8, 1.15]
  ground_friction: [0.7, 1.8]
  delay: [0, 0.03]
  motor_noise: [0, 1]
  position_noise: [0, 0.01]
  velocity_noise: [0, 0.5]
methods: [trot]
