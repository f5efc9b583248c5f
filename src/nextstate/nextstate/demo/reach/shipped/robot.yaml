# The shipped iiwa with a pointer and a camera, and a written policy that reaches for a duck.
format_version: 1
name: reach
scene: scene.yaml
simulation: {engine: mujoco}
description: package://pybullet_data/kuka_iiwa/model.urdf
rate: 100
command:
  kind: effort
  topic: forward_effort_controller/commands
  adds_gravity: false
# At home the pointer points straight down, above the table.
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
  stiffness: [1500, 1500, 1500]
  angular_stiffness: [30, 30, 30]
policy:
  kind: python
  entry_point: reach.py:Reach
  decimation: 5
  observations:
    - {term: object_pos, params: {object: duck}}
    - {term: object_age, params: {object: duck}}
    - {term: tool_pos}
  action:
    tool: {moves: [x, y, z], relative_to: base, max_speed: 0.2}
task:
  duration: 10
