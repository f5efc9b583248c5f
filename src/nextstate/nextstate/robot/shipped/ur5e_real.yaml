# A real Universal Robots UR5e in torque mode, which adds its own gravity torque. Not yet run on one.
# The names are those of ur_robot_driver when it is started as docs/drivers.md says.
format_version: 1
name: ur5e_real
description: package://ur_description/urdf/ur.urdf.xacro
description_args: {name: ur5e, ur_type: ur5e}
rate: 100
command:
  kind: effort
  topic: effort_controller/commands
  adds_gravity: true
# The arm itself allows 3.14 rad/s. The rotor inertias are low guesses, which is the safe side.
# Add no torque_constant: the driver reports currents, but it takes N m.
joints:
  - {name: shoulder_pan_joint, lower: -6.2, upper: 6.2, max_velocity: 1.0, max_effort: 150, rotor_inertia: 0.5}
  - {name: shoulder_lift_joint, lower: -6.2, upper: 6.2, max_velocity: 1.0, max_effort: 150, rotor_inertia: 0.5, home: -1.57}
  - {name: elbow_joint, lower: -3.1, upper: 3.1, max_velocity: 1.0, max_effort: 150, rotor_inertia: 0.5, home: 1.2}
  - {name: wrist_1_joint, lower: -6.2, upper: 6.2, max_velocity: 1.0, max_effort: 28, rotor_inertia: 0.1, home: -1.2}
  - {name: wrist_2_joint, lower: -6.2, upper: 6.2, max_velocity: 1.0, max_effort: 28, rotor_inertia: 0.1, home: -1.57}
  - {name: wrist_3_joint, lower: -6.2, upper: 6.2, max_velocity: 1.0, max_effort: 28, rotor_inertia: 0.1}
policy:
  amplitude: 0.3
  frequency: 0.3
safety:
  fallback: hold
  stop_action:
    kind: switch_controller
    service: controller_manager/switch_controller
    activate: [hold_controller]
    deactivate: [effort_controller]
