"""Training a hybrid twin's networks."""
