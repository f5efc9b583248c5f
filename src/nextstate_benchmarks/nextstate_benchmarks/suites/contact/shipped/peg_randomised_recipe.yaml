# The recipe `peg`, with ranges that cover the benchmark's worn arms. It made peg_randomised.onnx.
steps: 120000
checks: 4
ppo: {robots: 32, epochs: 6, discount: 0.95, learning_rate: 0.003, noise: 0.2, layers: [32, 32]}
ranges:
  payload: [0.6, 1.6]
  motor_gain: [0.85, 0.95]
  dry_friction: [1.4, 2.6]
  delay: [0.005, 0.015]
  lag: [0.005, 0.015]
  position_noise: [0.0001, 0.0001]
  velocity_noise: [0.005, 0.005]
  object_friction: [0.7, 1.5]
