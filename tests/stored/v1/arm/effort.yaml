# Check this file against the robot before arming it.
# Assumed:
# - rotor_inertia was added to joints too light to control at 100 Hz: j2.
# - Every independent joint has a motor, and takes effort commands at 100 Hz.
# - The robot has room to move up to 0.6 rad or m around home. Collisions with itself and its
#   surroundings were not checked.
format_version: 1
name: arm
description: arm.urdf
rate: 100.0
state_topic: joint_states
command:
  kind: effort
  interface: forward
  topic: forward_effort_controller/commands
  # Hardware has no default for this. Set it to true if the robot adds its own gravity torque to
  # the one it is sent, as KUKA and Franka arms do, and to false if it takes the full torque.
  # adds_gravity:
# In the order that the robot's controller takes its commands. Units are SI, angles in radians.
# A joint without lower and upper turns freely. A joint that is not listed is locked in simulation.
joints:
  - name: j1
    lower: -3.0
    upper: 3.0
    max_velocity: 4.0
    max_effort: 40.0
  - name: j2
    lower: -3.0
    upper: 3.0
    max_velocity: 4.0
    max_effort: 40.0
    rotor_inertia: 0.01
policy:
  amplitude: 0.6
  frequency: 0.5
safety:
  fallback: hold
