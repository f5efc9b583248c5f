<?xml version="1.0"?>
<robot name="arm">
  <link name="link0">
    <inertial>
      <origin xyz="0.0 0.0 -0.15" rpy="0.0 0.0 0.0" />
      <mass value="1.0" />
      <inertia ixx="0.008" ixy="0.0" ixz="0.0" iyy="0.008" iyz="0.0" izz="0.001" />
    </inertial>
    <collision>
      <origin xyz="0.0 0.0 -0.15" rpy="0.0 0.0 0.0" />
      <geometry>
        <box size="0.06 0.06 0.3" />
      </geometry>
    </collision>
  </link>
  <link name="link1">
    <inertial>
      <origin xyz="-0.01929688746099143 0.0 0.1509561090155051" rpy="0.0 0.0 0.0" />
      <mass value="1.0473419163458633" />
      <inertia ixx="0.008380032526890333" ixy="0.0" ixz="0.0" iyy="0.008380107133434126" iyz="0.0" izz="0.0010475945999686466" />
    </inertial>
    <collision>
      <origin xyz="0.0 0.0 0.15" rpy="0.0 0.0 0.0" />
      <geometry>
        <box size="0.06 0.06 0.3" />
      </geometry>
    </collision>
  </link>
  <joint name="j1" type="revolute">
    <parent link="link0" />
    <child link="link1" />
    <axis xyz="0.0 1.0 0.0" />
    <origin xyz="0.0 0.0 0.0" rpy="0.0 0.0 0.0" />
    <dynamics damping="0.2685886848696977" friction="0.15306690825450028" />
    <limit lower="-3.0" upper="3.0" effort="40.0" velocity="4.0" />
  </joint>
  <link name="link2">
    <inertial>
      <origin xyz="0.007916883140725237 0.0 0.14990079650384508" rpy="0.0 0.0 0.0" />
      <mass value="1.0344022592868538" />
      <inertia ixx="0.008177926537256616" ixy="0.0" ixz="0.0" iyy="0.008171428989976139" iyz="0.0" izz="0.0010280782208225165" />
    </inertial>
    <collision>
      <origin xyz="0.0 0.0 0.15" rpy="0.0 0.0 0.0" />
      <geometry>
        <box size="0.06 0.06 0.3" />
      </geometry>
    </collision>
  </link>
  <joint name="j2" type="revolute">
    <parent link="link1" />
    <child link="link2" />
    <axis xyz="0.0 1.0 0.0" />
    <origin xyz="0.0 0.0 0.3" rpy="0.0 0.0 0.0" />
    <dynamics damping="0.06402164506029268" friction="0.16544470988761198" />
    <limit lower="-3.0" upper="3.0" effort="40.0" velocity="4.0" />
  </joint>
</robot>
