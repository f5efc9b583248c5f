# The shipped Humanoid's policy: no randomisation.
steps: 4600000
ppo:
  robots: 128
  horizon: 64
  batch: 1024
  discount: 0.985
  learning_rate: 0.0006
  step_size: 0.03
  noise: 0.4
  layers: [256, 128]
reward: {action_rate: 0.02, tilt: 2, fall: 20, speed: 2, top_speed: 2}
start: {position: 0.15, velocity: 1, base_velocity: 0.3, forward: 1}
