"""Turns desired next states into motor commands."""

from nextstate.core.interpreter import executable

inverse_dynamics_node = executable("nextstate_inverse_dynamics.node")
