<?xml version="1.0"?>
<package format="3">
  <name>nextstate_ros</name>
  <version>0.1.0</version>
  <description>What the nodes share: QoS, conversions, parameters and the lifecycle base.</description>
  <maintainer email="maintainers@nextstate.invalid">nextstate maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- pydantic 2 comes with the core's libraries: rosdep's is too old. -->
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>controller_manager_msgs</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>nextstate</exec_depend>
  <exec_depend>nextstate_msgs</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-onnxruntime-pip</exec_depend>
  <exec_depend>python3-psutil</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>trajectory_msgs</exec_depend>

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
