<?xml version="1.0"?>
<robot name="slider">
  <link name="rail"/>
  <link name="carriage">
    <inertial>
      <mass value="1"/>
      <inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="slide" type="prismatic">
    <parent link="rail"/>
    <child link="carriage"/>
    <axis xyz="1 0 0"/>
    <limit lower="-8" upper="8" effort="60" velocity="50"/>
  </joint>
</robot>
