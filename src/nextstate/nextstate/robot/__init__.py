"""Robot files, descriptions and rigid-body dynamics."""
