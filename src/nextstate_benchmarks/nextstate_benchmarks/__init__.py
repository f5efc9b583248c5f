"""The suites and baselines of ``nextstate bench``."""
