# The shipped iiwa with a rod, and a written policy that pushes an object to a pose.
format_version: 1
name: push
scene: scenes/push.yaml
simulation: {engine: mujoco}
description: package://pybullet_data/kuka_iiwa/model.urdf
rate: 100
command:
  kind: effort
  topic: forward_effort_controller/commands
  adds_gravity: false
# At home the rod points straight down, above the table.
joints:
  - {name: lbr_iiwa_joint_1, lower: -2.96, upper: 2.96, max_velocity: 3.0, max_effort: 300, rotor_inertia: 0.1}
  - {name: lbr_iiwa_joint_2, lower: -2.09, upper: 2.09, max_velocity: 3.0, max_effort: 300, rotor_inertia: 0.1, home: 0.35}
  - {name: lbr_iiwa_joint_3, lower: -2.96, upper: 2.96, max_velocity: 3.0, max_effort: 176, rotor_inertia: 0.1}
  - {name: lbr_iiwa_joint_4, lower: -2.09, upper: 2.09, max_velocity: 3.0, max_effort: 176, rotor_inertia: 0.1, home: -1.42}
  - {name: lbr_iiwa_joint_5, lower: -2.96, upper: 2.96, max_velocity: 4.0, max_effort: 110, rotor_inertia: 0.1}
  - {name: lbr_iiwa_joint_6, lower: -2.09, upper: 2.09, max_velocity: 4.0, max_effort: 40, rotor_inertia: 0.1, home: 1.3716}
  - {name: lbr_iiwa_joint_7, lower: -3.05, upper: 3.05, max_velocity: 4.0, max_effort: 40, rotor_inertia: 0.1}
safety:
  fallback: hold
  stop_action: {kind: trigger, service: brake}  # as the stand-in robot offers it
policy:
  kind: python
  entry_point: nextstate.policy.pushing.policy:Push
  bandwidth: 18  # rad/s, of the impedance controller that follows its set-point
  decimation: 5
  observations:
    - {term: tool_pos}
    - {term: constant, params: {values: [0.6, 0.08, 0.8]}}  # the goal: x, y and yaw
    - term: nextstate.policy.pushing.contacts:contacts
      params: {object: block, height: 0.02}
  action:
    tool: {moves: [x, y, z], relative_to: base, max_speed: 0.25, max_lead: 0.06}
task:
  duration: 40
