<?xml version="1.0"?>
<package format="3">
  <name>nextstate_sim_bridge</name>
  <version>0.1.0</version>
  <description>A simulated robot behind the topics of a ros2_control robot.</description>
  <maintainer email="maintainers@nextstate.invalid">nextstate maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>nextstate</exec_depend>
  <exec_depend>nextstate_msgs</exec_depend>
  <exec_depend>nextstate_ros</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
