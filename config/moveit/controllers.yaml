# MoveIt's entry for nextstate. MoveIt calls the action NAME/ACTION_NS, so this is for a graph that
# was started with namespace:=arm. Begin the robot file's topics with a slash to keep them outside
# that namespace, and list its joints here.
moveit_controller_manager: moveit_simple_controller_manager/MoveItSimpleControllerManager
moveit_simple_controller_manager:
  controller_names: [arm]
  arm:
    type: FollowJointTrajectory
    action_ns: follow_joint_trajectory
    default: true
    joints:
      - lbr_iiwa_joint_1
      - lbr_iiwa_joint_2
      - lbr_iiwa_joint_3
      - lbr_iiwa_joint_4
      - lbr_iiwa_joint_5
      - lbr_iiwa_joint_6
      - lbr_iiwa_joint_7
