"""The demo and the benchmark suites.

Private: only the names in ``nextstate.__all__`` are kept stable between releases.
"""
