"""The schemas of the robot file and the scene file."""
