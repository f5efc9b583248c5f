"""Gazebo Harmonic, stepped inside this process."""
