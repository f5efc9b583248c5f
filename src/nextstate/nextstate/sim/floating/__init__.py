"""A floating robot's identified simulator and its equations of motion."""
