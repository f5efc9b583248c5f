"""Turns desired next states into motor commands."""
