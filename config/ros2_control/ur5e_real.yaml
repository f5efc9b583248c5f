# For the robot `ur5e_real`: the update_rate_config_file of ur_robot_driver's ur_control.launch.py,
# which the controller manager reads beside the driver's own controllers.
/**/controller_manager:
  ros__parameters:
    update_rate: 500  # Hz; the robot's own
    effort_controller:
      type: forward_command_controller/ForwardCommandController
    hold_controller:
      type: joint_trajectory_controller/JointTrajectoryController

/**/joint_state_broadcaster:
  ros__parameters:
    update_rate: 250  # Hz; every state costs each Python node time
    interfaces: [position, velocity]  # its effort is a current, which must not be read as a torque
    joints:
      - shoulder_pan_joint
      - shoulder_lift_joint
      - elbow_joint
      - wrist_1_joint
      - wrist_2_joint
      - wrist_3_joint

/**/effort_controller:
  ros__parameters:
    interface_name: effort
    joints:
      - shoulder_pan_joint
      - shoulder_lift_joint
      - elbow_joint
      - wrist_1_joint
      - wrist_2_joint
      - wrist_3_joint

/**/hold_controller:
  ros__parameters:
    command_interfaces: [position]
    state_interfaces: [position, velocity]
    # By default it starts from the last position that was commanded, however old.
    set_last_command_interface_value_as_state_on_activation: false
    joints:
      - shoulder_pan_joint
      - shoulder_lift_joint
      - elbow_joint
      - wrist_1_joint
      - wrist_2_joint
      - wrist_3_joint
