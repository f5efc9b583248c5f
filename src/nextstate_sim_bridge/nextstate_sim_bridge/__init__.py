"""A simulated robot behind the topics of a ros2_control robot."""

from nextstate.core.interpreter import executable

sim_bridge_node = executable("nextstate_sim_bridge.node")
sim_camera_node = executable("nextstate_sim_bridge.camera_node")
