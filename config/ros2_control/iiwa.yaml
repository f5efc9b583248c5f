# Controllers for the robot `iiwa`, and a template for any arm that takes efforts or velocities.
# Activate the broadcaster and one forward controller. Load the trajectory controller inactive:
# a stop action switches to it, and it then holds the pose. List the joints in the robot file's order.
/**/controller_manager:
  ros__parameters:
    update_rate: 200  # Hz; at least the robot file's rate
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    forward_effort_controller:
      type: forward_command_controller/ForwardCommandController
    forward_velocity_controller:
      type: forward_command_controller/ForwardCommandController
    joint_trajectory_controller:
      type: joint_trajectory_controller/JointTrajectoryController

/**/forward_effort_controller:
  ros__parameters:
    interface_name: effort
    joints:
      - lbr_iiwa_joint_1
      - lbr_iiwa_joint_2
      - lbr_iiwa_joint_3
      - lbr_iiwa_joint_4
      - lbr_iiwa_joint_5
      - lbr_iiwa_joint_6
      - lbr_iiwa_joint_7

/**/forward_velocity_controller:
  ros__parameters:
    interface_name: velocity
    joints:
      - lbr_iiwa_joint_1
      - lbr_iiwa_joint_2
      - lbr_iiwa_joint_3
      - lbr_iiwa_joint_4
      - lbr_iiwa_joint_5
      - lbr_iiwa_joint_6
      - lbr_iiwa_joint_7

/**/joint_trajectory_controller:
  ros__parameters:
    command_interfaces: [position]
    state_interfaces: [position, velocity]
    # By default it starts from the last position that was commanded, however old.
    set_last_command_interface_value_as_state_on_activation: false
    joints:
      - lbr_iiwa_joint_1
      - lbr_iiwa_joint_2
      - lbr_iiwa_joint_3
      - lbr_iiwa_joint_4
      - lbr_iiwa_joint_5
      - lbr_iiwa_joint_6
      - lbr_iiwa_joint_7
