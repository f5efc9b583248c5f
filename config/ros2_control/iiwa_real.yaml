# For the robot `iiwa_real`: kuka_sunrise_fri_driver's two controllers, under the joint names that
# namespace:=lbr_iiwa gives. Copy the driver's config folder, put this in place of both
# effort_controller_config.yaml and joint_trajectory_controller_config.yaml, and pass that folder
# as controller_config_dir.
/**/effort_controller:
  ros__parameters:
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
    joints:
      - lbr_iiwa_joint_1
      - lbr_iiwa_joint_2
      - lbr_iiwa_joint_3
      - lbr_iiwa_joint_4
      - lbr_iiwa_joint_5
      - lbr_iiwa_joint_6
      - lbr_iiwa_joint_7
