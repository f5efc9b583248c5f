# Gymnasium's Humanoid. The motors have twice the torque that the policy can ask for.
format_version: 1
name: humanoid
description: package://gymnasium/envs/mujoco/assets/humanoid.xml
floating_base: true
base: {min_height: 1.0, max_tilt: 1.0}
rate: 66.6667
command: {kind: effort, adds_gravity: false}
joints:
  - {name: abdomen_z, lower: -0.7854, upper: 0.7854, max_velocity: 100, max_effort: 80, rotor_inertia: 0.02}
  - {name: abdomen_y, lower: -1.309, upper: 0.5236, max_velocity: 100, max_effort: 80, rotor_inertia: 0.02}
  - {name: abdomen_x, lower: -0.6109, upper: 0.6109, max_velocity: 100, max_effort: 80, rotor_inertia: 0.02}
  - {name: right_hip_x, lower: -0.4363, upper: 0.08727, max_velocity: 100, max_effort: 80, rotor_inertia: 0.01}
  - {name: right_hip_z, lower: -1.047, upper: 0.6109, max_velocity: 100, max_effort: 80, rotor_inertia: 0.01}
  - {name: right_hip_y, lower: -1.92, upper: 0.3491, max_velocity: 100, max_effort: 240, rotor_inertia: 0.008}
  - {name: right_knee, lower: -2.793, upper: -0.03491, max_velocity: 100, max_effort: 160, rotor_inertia: 0.006, home: -0.03491}
  - {name: left_hip_x, lower: -0.4363, upper: 0.08727, max_velocity: 100, max_effort: 80, rotor_inertia: 0.01}
  - {name: left_hip_z, lower: -1.047, upper: 0.6109, max_velocity: 100, max_effort: 80, rotor_inertia: 0.01}
  - {name: left_hip_y, lower: -1.92, upper: 0.3491, max_velocity: 100, max_effort: 240, rotor_inertia: 0.01}
  - {name: left_knee, lower: -2.793, upper: -0.03491, max_velocity: 100, max_effort: 160, rotor_inertia: 0.006, home: -0.03491}
  - {name: right_shoulder1, lower: -1.484, upper: 1.047, max_velocity: 100, max_effort: 20, rotor_inertia: 0.0068}
  - {name: right_shoulder2, lower: -1.484, upper: 1.047, max_velocity: 100, max_effort: 20, rotor_inertia: 0.0051}
  - {name: right_elbow, lower: -1.571, upper: 0.8727, max_velocity: 100, max_effort: 20, rotor_inertia: 0.0028}
  - {name: left_shoulder1, lower: -1.047, upper: 1.484, max_velocity: 100, max_effort: 20, rotor_inertia: 0.0068}
  - {name: left_shoulder2, lower: -1.047, upper: 1.484, max_velocity: 100, max_effort: 20, rotor_inertia: 0.0051}
  - {name: left_elbow, lower: -1.571, upper: 0.8727, max_velocity: 100, max_effort: 20, rotor_inertia: 0.0028}
adaptation: {unknown_gravity: true}
safety: {fallback: damp}
policy:
  kind: onnx
  file: policies/humanoid.onnx
  observations:
    - {term: base_height}
    - {term: projected_gravity}
    - {term: base_lin_vel}
    - {term: heading}
    - {term: base_ang_vel}
    - {term: joint_pos}
    - {term: joint_vel}
  action:
    clip: [-1, 1]
    scale: [40, 40, 40, 40, 40, 120, 80, 40, 40, 120, 80, 10, 10, 10, 10, 10, 10]
task: {kind: run, duration: 10, alive: 4, action_cost: 0.013, start_noise: 0.01}
