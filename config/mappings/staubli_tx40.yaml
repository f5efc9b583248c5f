# The Staubli TX40 log of github.com/thanhndv212/figaroh-plus, for its tx40_mdh_modified.urdf.
# Give pos_read_data.csv as the log. The period, ratios and offsets are that project's.
format_version: 1
joints: [joint_1, joint_2, joint_3, joint_4, joint_5, joint_6]
time: {period: 0.0002}
gear_ratios: # motor angles from joint angles; the last motor also turns with joint 5
  - [32, 0, 0, 0, 0, 0]
  - [0, 32, 0, 0, 0, 0]
  - [0, 0, 45, 0, 0, 0]
  - [0, 0, 0, -48, 0, 0]
  - [0, 0, 0, 0, 45, 0]
  - [0, 0, 0, 0, 32, 32]
position:
  columns: [Joint_1, Joint_2, Joint_3, Joint_4, Joint_5, Joint_6]
  motor_side: true
  offset: [0, -1.5707963267948966, 1.5707963267948966, 0, 0, 0]
effort:
  file: curr_data.csv # motor torques in N m, despite the name
  columns: [Joint_1, Joint_2, Joint_3, Joint_4, Joint_5, Joint_6]
  motor_side: true
