"""Writing a robot file from a description, for ``nextstate init``."""
