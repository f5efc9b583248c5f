"""Estimating the joints' state from noisy, late measurements.

Private: only the names in ``nextstate.__all__`` are kept stable between releases.
"""
