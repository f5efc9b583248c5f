# The shipped Hopper's policy: no randomisation.
steps: 1500000
ppo: {horizon: 64, discount: 0.995}
reward: {action_rate: 0.05, tilt: 10, fall: 50, top_speed: 2.8}
start: {position: 0.1, velocity: 1, base_velocity: 0.3}
