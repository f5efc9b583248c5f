"""Simulated cameras: what they see, two renderers, and the lens and sensor behind them."""
