<?xml version="1.0"?>
<package format="3">
  <name>nextstate_unitree</name>
  <version>0.1.0</version>
  <description>Connects nextstate to the low-level interface of a Unitree Go2 or G1.</description>
  <maintainer email="maintainers@nextstate.invalid">nextstate maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- It also needs unitree_api and unitree_go or unitree_hg, for which rosdep has no keys. -->
  <exec_depend>nextstate</exec_depend>
  <exec_depend>nextstate_ros</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
