"""Tasks, policies, and the planner that turns an action into a desired next state."""
