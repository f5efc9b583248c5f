"""Measuring the reality gap."""
