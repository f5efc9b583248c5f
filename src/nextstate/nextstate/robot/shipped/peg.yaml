# The shipped iiwa with a peg, and a policy that learned to find the hole by the recipe `peg`.
format_version: 1
name: peg
scene: scenes/peg.yaml
simulation: {engine: mujoco}
description: package://pybullet_data/kuka_iiwa/model.urdf
rate: 100
command:
  kind: effort
  topic: forward_effort_controller/commands
  adds_gravity: false
# At home the peg points straight down, above the hole.
joints:
  - {name: lbr_iiwa_joint_1, lower: -2.96, upper: 2.96, max_velocity: 3.0, max_effort: 300, rotor_inertia: 0.1}
  - {name: lbr_iiwa_joint_2, lower: -2.09, upper: 2.09, max_velocity: 3.0, max_effort: 300, rotor_inertia: 0.1, home: 0.4}
  - {name: lbr_iiwa_joint_3, lower: -2.96, upper: 2.96, max_velocity: 3.0, max_effort: 176, rotor_inertia: 0.1}
  - {name: lbr_iiwa_joint_4, lower: -2.09, upper: 2.09, max_velocity: 3.0, max_effort: 176, rotor_inertia: 0.1, home: -1.4}
  - {name: lbr_iiwa_joint_5, lower: -2.96, upper: 2.96, max_velocity: 4.0, max_effort: 110, rotor_inertia: 0.1}
  - {name: lbr_iiwa_joint_6, lower: -2.09, upper: 2.09, max_velocity: 4.0, max_effort: 40, rotor_inertia: 0.1, home: 1.3416}
  - {name: lbr_iiwa_joint_7, lower: -3.05, upper: 3.05, max_velocity: 4.0, max_effort: 40, rotor_inertia: 0.1}
safety:
  fallback: hold
  stop_action: {kind: trigger, service: brake}  # as the stand-in robot offers it
compliance:
  stiffness: [2000, 2000, 1000]
  angular_stiffness: [100, 100, 100]
policy:
  kind: onnx
  file: policies/peg.onnx
  decimation: 10
  observations:
    - {term: object_offset, params: {object: hole}}
    # Two clocks, from which it makes its own search pattern.
    - {term: gait_phase, params: {period: 1.1}}
    - {term: gait_phase, params: {period: 1.7}}
  action:
    clip: [-1, 1]
    scale: [0.007, 0.007, 0.012]
    offset: [0, 0, -0.016]
    tool:
      moves: [x, y, z]
      relative_to: object
      object: hole
      max_speed: [0.04, 0.04, 0.012]  # the force of an impact grows with the speed
      max_lead: 0.006  # times the stiffness, this bounds the force at rest
task:
  kind: insert
  duration: 6
  insertion:
    object: hole
    start: [0, 0, 0.003]
    goal: [0, 0, -0.02]
    uncertainty: 0.003
    max_force: 15
