# Controllers for the robot `xarm6`, and a template for any arm that takes positions.
# Spawn just one of the last two, and on an xArm not the broadcaster: see docs/drivers.md.
# For the trajectory controller the robot file says
#   command: {kind: position, interface: trajectory, topic: joint_trajectory_controller/joint_trajectory}
/**/controller_manager:
  ros__parameters:
    update_rate: 150  # Hz, as in xarm_controller; at least the robot file's rate
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    forward_position_controller:
      type: forward_command_controller/ForwardCommandController
    joint_trajectory_controller:
      type: joint_trajectory_controller/JointTrajectoryController

/**/forward_position_controller:
  ros__parameters:
    interface_name: position
    joints:
      - joint1
      - joint2
      - joint3
      - joint4
      - joint5
      - joint6

/**/joint_trajectory_controller:
  ros__parameters:
    command_interfaces: [position]
    state_interfaces: [position, velocity]
    # By default it starts from the last position that was commanded, however old.
    set_last_command_interface_value_as_state_on_activation: false
    # Start each one-point trajectory from the last command, not from the lagging measurement.
    interpolate_from_desired_state: true  # older releases call it open_loop_control
    joints:
      - joint1
      - joint2
      - joint3
      - joint4
      - joint5
      - joint6
