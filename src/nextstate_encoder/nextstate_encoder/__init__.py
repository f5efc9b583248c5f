"""Finds a scene's objects in camera images, off the control path."""

from nextstate.core.interpreter import executable

encoder_node = executable("nextstate_encoder.node")
