"""The control loop in one process, and the interface it shares with the ROS graph.

Private: only the names in ``nextstate.__all__`` are kept stable between releases.
"""
