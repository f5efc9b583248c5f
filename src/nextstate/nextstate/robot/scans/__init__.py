"""From a scanned mesh or point cloud to an object of a scene."""
