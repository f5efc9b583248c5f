"""Identifies the robot's physical parameters while it runs."""

from nextstate.core.interpreter import executable

sysid_node = executable("nextstate_sysid.node")
