"""What the endurance suite and its ROS graph agree on. It needs no ROS."""

NODES = ("monitor", "watchdog", "policy", "inverse_dynamics", "sysid", "recorder")
MODEL_USERS = ("sysid", "monitor", "inverse_dynamics")
INNER_TOPICS = ("desired", "proposal", "step", "estimate", "heartbeat")
BRAKE_SERVICE = "brake"  # a Trigger, for the robot file's stop action
