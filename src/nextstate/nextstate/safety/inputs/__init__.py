"""Reading and checking the monitor's inputs: joint states, IMU and proposals."""
