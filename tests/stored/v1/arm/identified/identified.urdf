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
      <origin xyz="-0.024696254877943632 0.0 0.14460716836677315" rpy="0.0 0.0 0.0" />
      <mass value="1.1665865989856976" />
      <inertia ixx="0.2682280872476072" ixy="0.0" ixz="0.0" iyy="0.5250081919992474" iyz="0.0" izz="0.257957208027345" />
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
    <dynamics damping="0.49864496005440584" friction="0.08012537525450694" />
    <limit lower="-3.0" upper="3.0" effort="40.0" velocity="4.0" />
  </joint>
  <link name="link2">
    <inertial>
      <origin xyz="0.015137806685323224 0.0 0.13306026825593095" rpy="0.0 0.0 0.0" />
      <mass value="0.7457099221267561" />
      <inertia ixx="0.152533594191191" ixy="0.0" ixz="0.0" iyy="0.299263608336866" iyz="0.0" izz="0.14748171618654538" />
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
    <dynamics damping="0.011076970247175542" friction="0.18608851323012818" />
    <limit lower="-3.0" upper="3.0" effort="40.0" velocity="4.0" />
  </joint>
</robot>
