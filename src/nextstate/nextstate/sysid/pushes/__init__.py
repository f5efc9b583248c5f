"""An object's friction from logged pushes."""
