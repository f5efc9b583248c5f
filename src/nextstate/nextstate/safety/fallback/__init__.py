"""What the motors get when the stack is not in control."""
