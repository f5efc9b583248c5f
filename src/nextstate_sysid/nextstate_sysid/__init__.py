"""Identifies the robot's physical parameters while it runs."""
