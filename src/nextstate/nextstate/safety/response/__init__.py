"""Whether the robot responds to its commands, and in time."""
