# Gymnasium's Half-Cheetah. The motors have twice the torque that the policy can ask for.
format_version: 1
name: half_cheetah
description: package://gymnasium/envs/mujoco/assets/half_cheetah.xml
floating_base: true
base: {min_height: 0.2, max_tilt: 1.5}
rate: 20
command: {kind: effort, adds_gravity: false}
joints:
  - {name: bthigh, lower: -0.52, upper: 1.05, max_velocity: 60, max_effort: 240, rotor_inertia: 0.1}
  - {name: bshin, lower: -0.785, upper: 0.785, max_velocity: 60, max_effort: 180, rotor_inertia: 0.1}
  - {name: bfoot, lower: -0.4, upper: 0.785, max_velocity: 60, max_effort: 120, rotor_inertia: 0.1}
  - {name: fthigh, lower: -1, upper: 0.7, max_velocity: 60, max_effort: 240, rotor_inertia: 0.1}
  - {name: fshin, lower: -1.2, upper: 0.87, max_velocity: 60, max_effort: 120, rotor_inertia: 0.1}
  - {name: ffoot, lower: -0.5, upper: 0.5, max_velocity: 60, max_effort: 60, rotor_inertia: 0.1}
adaptation: {unknown_gravity: true}
safety: {fallback: damp}
policy:
  kind: onnx
  file: policies/half_cheetah.onnx
  observations:
    - {term: base_height}
    - {term: projected_gravity}
    - {term: base_world_vel}
    - {term: base_ang_vel}
    - {term: joint_pos}
    - {term: joint_vel}
  action:
    clip: [-1, 1]
    scale: [120, 90, 60, 120, 60, 30]
task: {kind: run, duration: 25, action_cost: 0.1, start_noise: 0.1}
