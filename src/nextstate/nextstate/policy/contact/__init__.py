"""Working on surfaces: how the tool gives way, and which contacts are meant."""
