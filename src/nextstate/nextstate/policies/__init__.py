"""Tasks, policies, and the planner that turns an action into a desired next state.

Private: only the names in ``nextstate.__all__`` are kept stable between releases.
"""
