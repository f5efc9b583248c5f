<?xml version="1.0"?>
<package format="3">
  <name>nextstate_benchmarks</name>
  <version>0.1.0</version>
  <description>The suites and baselines of nextstate bench. A robot does not need it.</description>
  <maintainer email="maintainers@nextstate.invalid">nextstate maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>nextstate</exec_depend>
  <exec_depend>nextstate_bringup</exec_depend>
  <exec_depend>nextstate_msgs</exec_depend>
  <exec_depend>nextstate_ros</exec_depend>
  <exec_depend>nextstate_sim_bridge</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-psutil</exec_depend>
  <exec_depend>python3-rosbags-pip</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-transforms3d</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
