"""Following the parameters and the timing of a running robot."""
