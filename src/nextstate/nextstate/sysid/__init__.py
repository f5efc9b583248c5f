"""System identification.

Private: only the names in ``nextstate.__all__`` are kept stable between releases.
"""
