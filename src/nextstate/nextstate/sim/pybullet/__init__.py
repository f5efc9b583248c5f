"""PyBullet behind the engine interface."""
