"""From images to objects' poses, off the control path."""
