# A real KUKA LBR iiwa 14 R820 in torque mode, which adds its own gravity torque. Not yet run on one.
# The names are those of kuka_sunrise_fri_driver when it is started as docs/drivers.md says.
format_version: 1
name: iiwa_real
description: package://pybullet_data/kuka_iiwa/model.urdf
rate: 100
command:
  kind: effort
  topic: effort_controller/commands
  adds_gravity: true
# The arm itself allows 1.3 to 2.35 rad/s. The rotor inertias are low guesses, which is the safe side.
joints:
  - {name: lbr_iiwa_joint_1, lower: -2.9, upper: 2.9, max_velocity: 1.0, max_effort: 300, rotor_inertia: 0.1}
  - {name: lbr_iiwa_joint_2, lower: -2.0, upper: 2.0, max_velocity: 1.0, max_effort: 300, rotor_inertia: 0.1, home: 0.4}
  - {name: lbr_iiwa_joint_3, lower: -2.9, upper: 2.9, max_velocity: 1.0, max_effort: 176, rotor_inertia: 0.1}
  - {name: lbr_iiwa_joint_4, lower: -2.0, upper: 2.0, max_velocity: 1.0, max_effort: 176, rotor_inertia: 0.1, home: -1.0}
  - {name: lbr_iiwa_joint_5, lower: -2.9, upper: 2.9, max_velocity: 1.0, max_effort: 110, rotor_inertia: 0.1}
  - {name: lbr_iiwa_joint_6, lower: -2.0, upper: 2.0, max_velocity: 1.0, max_effort: 40, rotor_inertia: 0.1, home: 0.5}
  - {name: lbr_iiwa_joint_7, lower: -3.0, upper: 3.0, max_velocity: 1.0, max_effort: 40, rotor_inertia: 0.1}
policy:
  amplitude: 0.3
  frequency: 0.3
safety:
  fallback: hold
  # In torque mode this driver ignores positions, so hold_controller holds by torques.
  stop_action:
    kind: switch_controller
    service: controller_manager/switch_controller
    activate: [hold_controller]
    deactivate: [effort_controller]
