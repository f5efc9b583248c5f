<?xml version="1.0"?>
<package format="3">
  <name>nextstate_bringup</name>
  <version>0.1.0</version>
  <description>The node graph, its launch files and the recorder.</description>
  <maintainer email="maintainers@nextstate.invalid">nextstate maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- gz_ros2_control.launch.py is optional, and docs/gazebo.md lists what else it needs. -->
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>nextstate</exec_depend>
  <exec_depend>nextstate_encoder</exec_depend>
  <exec_depend>nextstate_inverse_dynamics</exec_depend>
  <exec_depend>nextstate_monitor</exec_depend>
  <exec_depend>nextstate_msgs</exec_depend>
  <exec_depend>nextstate_policy</exec_depend>
  <exec_depend>nextstate_ros</exec_depend>
  <exec_depend>nextstate_sim_bridge</exec_depend>
  <exec_depend>nextstate_sysid</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-psutil</exec_depend>
  <exec_depend>python3-rosbags-pip</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
