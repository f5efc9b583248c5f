"""Physics engines, and the reality gaps that wrap them.

Private: only the names in ``nextstate.__all__`` are kept stable between releases.
"""
