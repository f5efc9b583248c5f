"""The safety gate that alone sends commands, and its watchdog."""
