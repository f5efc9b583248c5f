# Written by nextstate identify. source.urdf was fitted together with the rotor inertias and servo
# gains below. identified.urdf was fitted to stand alone, so here it would count the rotors twice.
format_version: 1
name: arm
description: source.urdf
rate: 100.0
state_topic: joint_states
command:
  kind: effort
  interface: forward
  topic: forward_effort_controller/commands
joints:
- name: j1
  lower: -3.0
  upper: 3.0
  max_velocity: 4.0
  max_effort: 40.0
  rotor_inertia: 0.31079
- name: j2
  lower: -3.0
  upper: 3.0
  max_velocity: 4.0
  max_effort: 40.0
  rotor_inertia: 0.37271
safety:
  fallback: hold
policy:
  amplitude: 0.6
  frequency: 0.5
