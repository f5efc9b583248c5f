# Gymnasium's Reacher. The motors have twice the torque that the policy can ask for.
format_version: 1
name: reacher
description: package://gymnasium/envs/mujoco/assets/reacher.xml
simulation: {engine: mujoco}
rate: 50
command: {kind: effort, adds_gravity: false}
joints:
  - {name: joint0, max_velocity: 60, max_effort: 100, max_rate: 20000, rotor_inertia: 1}
  - {name: joint1, lower: -3, upper: 3, max_velocity: 60, max_effort: 100, max_rate: 20000, rotor_inertia: 1}
safety: {braking_time: 0}
adaptation: {stray_limit: 60}
policy:
  kind: onnx
  file: policies/reacher.onnx
  observations:
    - {term: joint_pos_cos_sin}
    - {term: joint_vel}
    - {term: goal_point}
    - {term: goal_offset}
    - {term: goal_pull}
  action:
    clip: [-1, 1]
    scale: 50
task: {kind: reach, duration: 10, hold_time: 2, action_cost: 0.0625, tip: fingertip, start_noise: 0.1}
