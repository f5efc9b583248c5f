# For the robot `fr3_real`: the controllers_yaml of franka_bringup's franka.launch.py.
/**/controller_manager:
  ros__parameters:
    update_rate: 1000  # Hz; the robot sets this pace
    thread_priority: 98
    overruns: {manage: false, print_warnings: false}  # reading the robot is what waits
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    effort_controller:
      type: forward_command_controller/ForwardCommandController
    hold_controller:
      type: joint_trajectory_controller/JointTrajectoryController

/**/joint_state_broadcaster:
  ros__parameters:
    update_rate: 200  # Hz; every state costs each Python node time

/**/effort_controller:
  ros__parameters:
    interface_name: effort
    joints:
      - fr3_joint1
      - fr3_joint2
      - fr3_joint3
      - fr3_joint4
      - fr3_joint5
      - fr3_joint6
      - fr3_joint7

# It holds by torques, since a step in position or velocity trips the robot's reflex.
/**/hold_controller:
  ros__parameters:
    command_interfaces: [effort]
    state_interfaces: [position, velocity]
    # By default it starts from the last command, however old.
    set_last_command_interface_value_as_state_on_activation: false
    joints:
      - fr3_joint1
      - fr3_joint2
      - fr3_joint3
      - fr3_joint4
      - fr3_joint5
      - fr3_joint6
      - fr3_joint7
    gains:  # N m/rad and N m s/rad; the values of franka_fr3_moveit_config
      fr3_joint1: {p: 600.0, d: 30.0}
      fr3_joint2: {p: 600.0, d: 30.0}
      fr3_joint3: {p: 600.0, d: 30.0}
      fr3_joint4: {p: 600.0, d: 30.0}
      fr3_joint5: {p: 250.0, d: 10.0}
      fr3_joint6: {p: 150.0, d: 10.0}
      fr3_joint7: {p: 50.0, d: 5.0}
