"""Offline identification of a robot from its logs, and measurement of the reality gap.

Private: only the names in ``nextstate.__all__`` are kept stable between releases.
"""
