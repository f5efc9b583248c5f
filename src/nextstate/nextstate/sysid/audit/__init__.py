"""Whether a log can be this robot's as it is read, and if not, which usual mistake explains it."""
