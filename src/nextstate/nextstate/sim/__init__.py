"""Physics engines behind one interface, the motor model, and reality gaps."""
