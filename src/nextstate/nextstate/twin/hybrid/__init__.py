"""Networks around an engine, for what no parameter expresses.

Private: only the names in ``nextstate.__all__`` are kept stable between releases.
"""
