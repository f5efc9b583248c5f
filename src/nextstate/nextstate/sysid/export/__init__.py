"""The identified robot, written for the trainers that people use."""
