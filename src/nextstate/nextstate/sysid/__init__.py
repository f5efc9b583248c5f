"""System identification."""
