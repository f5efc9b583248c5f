"""One module per command. Each has register(app), and imports its work only when it runs.

Private: only the names in ``nextstate.__all__`` are kept stable between releases.
"""
