# The shipped Reacher's policy: no randomisation.
steps: 1300000
ppo: {discount: 0.96, learning_rate: 0.002, noise: 0.3}
reward: {action_rate: 0.01, limits: 6}
start: {position: 2.6, velocity: 6}
