"""Designing, checking and storing trajectories for identification."""
