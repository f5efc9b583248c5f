"""Sim-to-real transfer: the policy says where to go, an inverse model finds the command.

The names in ``__all__`` are the public Python API. Every module and subpackage is private.
"""

import importlib
from typing import TYPE_CHECKING

from nextstate.core.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError", "Log", "__version__", "detect", "read_log", "simulate", "train"]

if TYPE_CHECKING:
    from nextstate.api import Log, detect, read_log, simulate, train
else:

    def __getattr__(name: str) -> object:
        """Load the API on first use: the nodes and ``nextstate --help`` do without it."""
        if name not in __all__:
            raise AttributeError(f"module 'nextstate' has no attribute '{name}'")
        return getattr(importlib.import_module("nextstate.api"), name)

    def __dir__() -> list[str]:
        return __all__
