"""The parts of ``bench transfer``."""
