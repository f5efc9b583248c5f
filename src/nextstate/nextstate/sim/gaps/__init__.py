"""Reality gaps, and the simulated target that has one. Nothing that learns or controls uses it."""
