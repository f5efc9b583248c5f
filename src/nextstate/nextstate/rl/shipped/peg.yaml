# The shipped peg's policy: the robot as it is described. Only where the hole lies is uncertain.
steps: 120000
checks: 4
ppo: {robots: 32, epochs: 6, discount: 0.95, learning_rate: 0.003, noise: 0.2, layers: [32, 32]}
