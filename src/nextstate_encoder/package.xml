<?xml version="1.0"?>
<package format="3">
  <name>nextstate_encoder</name>
  <version>0.1.0</version>
  <description>Finds a scene's objects in camera images, off the control path.</description>
  <maintainer email="maintainers@nextstate.invalid">nextstate maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>nextstate</exec_depend>
  <exec_depend>nextstate_ros</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
