<robot name="arm"><link name="link0"><inertial><origin xyz="0 0 -0.15"/><mass value="1"/>
          <inertia ixx="0.008" iyy="0.008" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial>
          <collision><origin xyz="0 0 -0.15"/>
          <geometry><box size="0.06 0.06 0.3"/></geometry></collision></link><link name="link1"><inertial><origin xyz="0 0 0.15"/><mass value="1"/>
          <inertia ixx="0.008" iyy="0.008" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial>
          <collision><origin xyz="0 0 0.15"/>
          <geometry><box size="0.06 0.06 0.3"/></geometry></collision></link><joint name="j1" type="revolute">
          <parent link="link0"/><child link="link1"/><axis xyz="0 1 0"/>
          <origin xyz="0 0 0.0"/><dynamics damping="0.05"/>
          <limit lower="-3" upper="3" effort="40" velocity="4"/></joint><link name="link2"><inertial><origin xyz="0 0 0.15"/><mass value="1"/>
          <inertia ixx="0.008" iyy="0.008" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial>
          <collision><origin xyz="0 0 0.15"/>
          <geometry><box size="0.06 0.06 0.3"/></geometry></collision></link><joint name="j2" type="revolute">
          <parent link="link1"/><child link="link2"/><axis xyz="0 1 0"/>
          <origin xyz="0 0 0.3"/><dynamics damping="0.05"/>
          <limit lower="-3" upper="3" effort="40" velocity="4"/></joint></robot>