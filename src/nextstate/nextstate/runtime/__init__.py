"""The control loop in one process, and the interface it shares with the ROS graph."""
