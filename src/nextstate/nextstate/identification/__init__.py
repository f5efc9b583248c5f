"""The physics layer's parameters, and estimating them.

Private: only the names in ``nextstate.__all__`` are kept stable between releases.
"""
