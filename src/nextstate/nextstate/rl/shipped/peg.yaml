# The shipped peg's policy. The arm is as described, and only the hole varies: its place and friction.
steps: 100000
checks: 5
ranges:
  object_friction: [1.0, 2.5]  # friction shrinks a search, so too much of it is the safe side
ppo: {robots: 32, epochs: 6, discount: 0.95, learning_rate: 0.003, noise: 0.2, layers: [32, 32]}
