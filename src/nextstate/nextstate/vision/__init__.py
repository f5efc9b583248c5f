"""Finding a known object's pose in camera images. It needs no torch, so any node may import it."""
