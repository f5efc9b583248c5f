"""Designing, checking and storing trajectories for identification.

Private: only the names in ``nextstate.__all__`` are kept stable between releases.
"""
