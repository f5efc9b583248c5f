"""A simulated robot behind the topics of a ros2_control robot."""
