# Identify the robot from its logs, randomise around the result, adapt, and correct what is left.
ranges:
  mass: [0.8, 1.25]
  motor_gain: [0.85, 1.15]
  delay: [0, 0.02]
methods: [identified, rma, correct]
