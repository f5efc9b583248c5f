"""Fitting models to logs, and collecting logs in rounds."""
