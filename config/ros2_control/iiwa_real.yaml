# For the robot `iiwa_real`, with kuka_sunrise_fri_driver. docs/drivers.md says where it goes.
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

# The driver has no velocity state, without which a trajectory controller cannot send torques.
# This one differences the positions, so its gains are low. They are for a 5 ms cycle.
/**/hold_controller:
  ros__parameters:
    type: pid_controller/PidController
    command_interface: effort
    reference_and_state_interfaces: [position]
    set_current_state_as_first_setpoint: true
    dof_names:
      - lbr_iiwa_joint_1
      - lbr_iiwa_joint_2
      - lbr_iiwa_joint_3
      - lbr_iiwa_joint_4
      - lbr_iiwa_joint_5
      - lbr_iiwa_joint_6
      - lbr_iiwa_joint_7
    gains:  # N m/rad and N m s/rad
      lbr_iiwa_joint_1: {p: 100.0, d: 8.0}
      lbr_iiwa_joint_2: {p: 300.0, d: 20.0}
      lbr_iiwa_joint_3: {p: 100.0, d: 6.0}
      lbr_iiwa_joint_4: {p: 150.0, d: 10.0}
      lbr_iiwa_joint_5: {p: 30.0, d: 3.0}
      lbr_iiwa_joint_6: {p: 30.0, d: 3.0}
      lbr_iiwa_joint_7: {p: 20.0, d: 2.0}
