"""The layered inverse dynamics model and its files."""
