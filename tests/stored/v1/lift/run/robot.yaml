# Written by nextstate policy train.
format_version: 1
name: lift
description: ../lift.urdf
simulation: {engine: mujoco, physics_step: 0.01}
rate: 25.0
command: {kind: effort, adds_gravity: false}
joints:
- {name: slide, max_velocity: 50.0, max_effort: 110.0, max_rate: 5500.0}
safety: {blend_time: 0.0, braking_time: 0.0}
policy:
  kind: onnx
  file: policy.onnx
  observations:
  - {term: goal_pull}
  - {term: joint_pos}
  - {term: joint_vel}
  action:
    scale: 100.0
    offset: 9.81
    clip: [-1.2, 1.0]
task: {kind: reach, duration: 2.5, hold_time: 2.5, action_cost: 0.2}
adaptation: {observer_bandwidth: 8.0, exploration: 15.0, stray_limit: 100.0}
