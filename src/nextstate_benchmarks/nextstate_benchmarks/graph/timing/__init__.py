"""What ``bench latency`` runs over ROS: a robot that times its loop, and the empty ring."""
