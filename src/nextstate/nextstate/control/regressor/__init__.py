"""The inverse model of a fixed base, from the rigid-body regressor."""
