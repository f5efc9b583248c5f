"""Motion that a user commands: trajectories, and streamed set-points."""
