"""State estimation for the joints and a floating base, from noisy, late measurements."""
