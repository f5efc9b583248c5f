"""``demo --task reach``: an arm finds a duck by camera, and reaches it."""
