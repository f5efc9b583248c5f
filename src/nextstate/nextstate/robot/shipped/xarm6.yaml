# A UFACTORY xArm 6 behind a forward position controller (docs/drivers.md).
# Not yet run on one. It needs no stop action, since it stays at its last commanded position.
format_version: 1
name: xarm6
description: package://pybullet_data/xarm/xarm6_robot.urdf
rate: 100
# The driver's joint_states is a re-stamped copy of this, which goes on when the driver has stopped.
state_topic: xarm/joint_states
command:
  kind: position
  topic: forward_position_controller/commands
# The arm itself allows 3.14 rad/s. The servo gains and rotor inertias are guesses, and
# `nextstate identify` fits the real ones.
joints:
  - {name: joint1, lower: -3.1, upper: 3.1, max_velocity: 1.0, max_effort: 50, rotor_inertia: 0.2, stiffness: 1200, damping: 50}
  - {name: joint2, lower: -2.0, upper: 2.0, max_velocity: 1.0, max_effort: 50, rotor_inertia: 0.2, stiffness: 1200, damping: 50, home: -0.3}
  - {name: joint3, lower: -3.1, upper: 0.19, max_velocity: 1.0, max_effort: 32, rotor_inertia: 0.2, stiffness: 800, damping: 30, home: -0.9}
  - {name: joint4, lower: -3.1, upper: 3.1, max_velocity: 1.0, max_effort: 32, rotor_inertia: 0.1, stiffness: 300, damping: 10}
  - {name: joint5, lower: -1.69, upper: 3.1, max_velocity: 1.0, max_effort: 32, rotor_inertia: 0.1, stiffness: 300, damping: 10, home: 1.2}
  - {name: joint6, lower: -3.1, upper: 3.1, max_velocity: 1.0, max_effort: 20, rotor_inertia: 0.1, stiffness: 300, damping: 10}
policy:
  amplitude: 0.3
  frequency: 0.4
safety:
  fallback: hold
