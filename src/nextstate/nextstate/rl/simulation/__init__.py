"""Many simulated robots at once, each with parameters of its own."""
