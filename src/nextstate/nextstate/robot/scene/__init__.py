"""A floating robot on a floor, as a MuJoCo model."""
