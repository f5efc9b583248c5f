"""The monitor: limits, arming, fallback and change detection.

Private: only the names in ``nextstate.__all__`` are kept stable between releases.
"""
