# The shipped Half-Cheetah's policy: no randomisation.
steps: 400000
checks: 4
ppo: {batch: 256, epochs: 8, discount: 0.97, step_size: 0.03}
reward: {action_rate: 0.02, tilt: 3, fall: 20, top_speed: 5}
start: {position: 0.2, velocity: 1, base_velocity: 0.5}
