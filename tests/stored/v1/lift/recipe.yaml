format_version: 1
steps: 256
checks: 1
ppo: {robots: 8, horizon: 16, batch: 64, epochs: 1, layers: [8, 8]}
ranges: {mass: [0.8, 1.25]}
