"""What ``nextstate check`` makes of a live robot that it only listens to."""
