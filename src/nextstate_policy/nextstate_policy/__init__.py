"""Publishes the state that the source simulator reaches under the policy."""
