# A 1 kg carriage on a vertical rail, which goes to a new height every 2.5 s.
format_version: 1
name: lift
description: lift.urdf
simulation: {engine: mujoco, physics_step: 0.01}
rate: 25
command: {kind: effort, adds_gravity: false}
joints:
  - {name: slide, max_velocity: 50, max_effort: 110, max_rate: 5500}
safety: {braking_time: 0, blend_time: 0}
adaptation: {observer_bandwidth: 8, exploration: 15, stray_limit: 100}
policy:
  kind: onnx
  file: policy.onnx
  observations:
    - {term: goal_pull}
    - {term: joint_pos}
    - {term: joint_vel}
  # The policy can ask for all that the motor has, so that the inverse model gets no more.
  action: {clip: [-1.2, 1], scale: 100, offset: 9.81}
task: {kind: reach, duration: 2.5, hold_time: 2.5, action_cost: 0.2}
