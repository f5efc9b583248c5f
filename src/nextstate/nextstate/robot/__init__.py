"""Robot files, descriptions and rigid-body dynamics.

Private: only the names in ``nextstate.__all__`` are kept stable between releases.
"""
