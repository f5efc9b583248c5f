# The shipped Reacher's policy: no randomisation.
steps: 300000
checks: 3
ppo: {batch: 256, discount: 0.96, learning_rate: 0.002, noise: 0.3}
reward: {action_rate: 0.01}
start: {position: 3, velocity: 1}
