"""The parts of ``nextstate demo``."""
