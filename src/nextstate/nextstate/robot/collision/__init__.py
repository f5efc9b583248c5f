"""What a fixed-base robot could hit: its own links, the plane that it stands on, and a scene."""
