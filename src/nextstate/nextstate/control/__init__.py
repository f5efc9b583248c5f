"""The layered inverse dynamics model and its files.

Private: only the names in ``nextstate.__all__`` are kept stable between releases.
"""
