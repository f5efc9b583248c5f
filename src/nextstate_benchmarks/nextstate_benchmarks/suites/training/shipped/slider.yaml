# A 1 kg carriage on a level rail.
format_version: 1
name: slider
description: slider.urdf
simulation: {engine: mujoco, physics_step: 0.02}
rate: 50
command: {kind: effort, adds_gravity: false}
joints:
  - {name: slide, max_velocity: 50, max_effort: 60}
