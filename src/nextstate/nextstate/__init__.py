"""Sim-to-real transfer: the policy says where to go, an inverse model finds the command.

The names in ``__all__`` are the public Python API. Every subpackage is private.
"""

from nextstate.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError", "__version__"]
