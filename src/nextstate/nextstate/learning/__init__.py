"""Fitting models to logs, and collecting logs in rounds.

Private: only the names in ``nextstate.__all__`` are kept stable between releases.
"""
