# A real Franka Research 3 in torque mode, which adds its own gravity torque. Not yet run on one.
# The names are those of franka_ros2 when it is started as docs/drivers.md says.
format_version: 1
name: fr3_real
description: package://franka_description/robots/fr3/fr3.urdf.xacro
description_args: {hand: "false"}
rate: 100
# The driver's joint_states is a re-stamped copy of this, which goes on when the driver has stopped.
state_topic: franka/joint_states
command:
  kind: effort
  topic: effort_controller/commands
  adds_gravity: true
# The arm itself allows 2.6 to 5.2 rad/s. The rotor inertias are guesses.
joints:
  - {name: fr3_joint1, lower: -2.7, upper: 2.7, max_velocity: 1.0, max_effort: 87, rotor_inertia: 0.2}
  - {name: fr3_joint2, lower: -1.7, upper: 1.7, max_velocity: 1.0, max_effort: 87, rotor_inertia: 0.2, home: -0.5}
  - {name: fr3_joint3, lower: -2.8, upper: 2.8, max_velocity: 1.0, max_effort: 87, rotor_inertia: 0.2}
  - {name: fr3_joint4, lower: -3.0, upper: -0.2, max_velocity: 1.0, max_effort: 87, rotor_inertia: 0.2, home: -2.1}
  - {name: fr3_joint5, lower: -2.7, upper: 2.7, max_velocity: 1.0, max_effort: 12, rotor_inertia: 0.07}
  - {name: fr3_joint6, lower: 0.6, upper: 4.4, max_velocity: 1.0, max_effort: 12, rotor_inertia: 0.07, home: 1.6}
  - {name: fr3_joint7, lower: -2.9, upper: 2.9, max_velocity: 1.0, max_effort: 12, rotor_inertia: 0.07, home: 0.8}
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
