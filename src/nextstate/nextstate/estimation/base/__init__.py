"""Estimating a floating base's state from an IMU and leg odometry."""
