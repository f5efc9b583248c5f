"""Ways to learn from photographs that have no labels. Each is a ``Method``."""
