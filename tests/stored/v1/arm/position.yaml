# Check this file against the robot before arming it.
# Assumed:
# - rotor_inertia was added to joints too light to control at 100 Hz: j2.
# - stiffness is not in the description, and is a guess for: j1, j2.
# - damping is not in the description, and is a guess for: j1, j2.
# - Every independent joint has a motor, and takes position commands at 100 Hz.
# - The robot has room to move up to 0.6 rad or m around home. Collisions with itself and its
#   surroundings were not checked.
format_version: 1
name: arm
description: arm.urdf
rate: 100.0
state_topic: joint_states
command:
  kind: position
  interface: forward
  topic: forward_position_controller/commands
# In the order that the robot's controller takes its commands. Units are SI, angles in radians.
# A joint without lower and upper turns freely. A joint that is not listed is locked in simulation.
joints:
  - name: j1
    lower: -3.0
    upper: 3.0
    max_velocity: 4.0
    max_effort: 40.0
    stiffness: 96.0
    damping: 9.6
  - name: j2
    lower: -3.0
    upper: 3.0
    max_velocity: 4.0
    max_effort: 40.0
    rotor_inertia: 0.01
    stiffness: 16.0
    damping: 1.6
policy:
  amplitude: 0.6
  frequency: 0.5
safety:
  fallback: hold
