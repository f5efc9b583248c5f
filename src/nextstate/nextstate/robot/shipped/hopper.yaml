# Gymnasium's Hopper. The motors have twice the torque that the policy can ask for.
format_version: 1
name: hopper
description: package://gymnasium/envs/mujoco/assets/hopper.xml
floating_base: true
base: {min_height: 0.7, max_tilt: 0.2}
rate: 125
command: {kind: effort, adds_gravity: false}
joints:
  - {name: thigh_joint, lower: -2.618, upper: 0, max_velocity: 60, max_effort: 400, rotor_inertia: 1}
  - {name: leg_joint, lower: -2.618, upper: 0, max_velocity: 60, max_effort: 400, rotor_inertia: 1}
  - {name: foot_joint, lower: -0.7854, upper: 0.7854, max_velocity: 60, max_effort: 400, rotor_inertia: 1}
adaptation: {unknown_gravity: true}
safety: {fallback: damp}
policy:
  kind: onnx
  file: policies/hopper.onnx
  observations:
    - {term: base_height}
    - {term: projected_gravity}
    - {term: base_world_vel}
    - {term: base_ang_vel}
    - {term: joint_pos}
    - {term: joint_vel}
  action:
    clip: [-1, 1]
    scale: 200
task: {kind: run, duration: 8, alive: 1, action_cost: 0.001, start_noise: 0.005}
