"""Connects nextstate to the low-level interface of a Unitree Go2 or G1."""

from nextstate.core.interpreter import executable

bridge_node = executable("nextstate_unitree.node")
