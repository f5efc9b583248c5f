"""The force that the surroundings put on an arm, and whether it was meant."""
