"""The shipped tracking controller and its reference trajectories."""
