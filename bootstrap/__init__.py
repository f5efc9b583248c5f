"""What ``./run`` does before anything is installed. Only the standard library is available."""
