cmake_minimum_required(VERSION 3.20)
project(nextstate_msgs)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/Desired.msg
  msg/Estimate.msg
  msg/Heartbeat.msg
  msg/JointCommand.msg
  msg/Proposal.msg
  msg/Step.msg
  msg/Tick.msg
  srv/LoadModel.srv
  srv/Play.srv
  srv/RunEpisode.srv
  srv/SelectPolicy.srv
)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
