"""Change detection on the one-step prediction error."""
