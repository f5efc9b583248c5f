"""Reading ROS bags. The files are walked from the start, so no index or metadata is needed."""
