"""The node graph, its launch files and the recorder."""
