"""Making a robot file for a policy that was trained elsewhere.

Each reader turns an export into ``Reading``s, the likeliest first, and rollouts choose among them.
"""
