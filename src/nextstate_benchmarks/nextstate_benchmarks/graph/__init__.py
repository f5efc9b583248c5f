"""The parts of the suites that need ROS."""
