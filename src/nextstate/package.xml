<?xml version="1.0"?>
<package format="3">
  <name>nextstate</name>
  <version>0.1.0</version>
  <description>The algorithms, file formats and command line of nextstate. Never imports ROS.</description>
  <maintainer email="maintainers@nextstate.invalid">nextstate maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- requirements/jazzy.txt supplies the libraries that are not listed: see docs/install.md. -->
  <exec_depend>pinocchio</exec_depend>
  <exec_depend>python3-jinja2</exec_depend>
  <exec_depend>python3-matplotlib</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-onnxruntime-pip</exec_depend>
  <exec_depend>python3-pil</exec_depend>
  <exec_depend>python3-pybullet-pip</exec_depend>
  <exec_depend>python3-rich</exec_depend>
  <exec_depend>python3-rosbags-pip</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-transforms3d</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>xacro</exec_depend>

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
