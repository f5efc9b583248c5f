"""Compiling the control path's inner loops with Numba.

On a robot's few joints a NumPy call costs far more than its arithmetic, so per-joint formulas are
written as plain loops. A kernel is compiled when its module is imported, never during control, and
is cached on disk. That cache only sees its own file, so a kernel calls none from another.
``NUMBA_DISABLE_JIT=1`` runs them as Python, for a debugger.
"""

from collections.abc import Callable
from typing import Annotated, TypeVar, cast, get_type_hints

import numba
from numba import types
from numba.extending import as_numba_type

from nextstate.core.arrays import Array, Mask

Vector = Annotated[Array, types.Array(types.float64, 1, "A", readonly=True)]
Matrix = Annotated[Array, types.Array(types.float64, 2, "A", readonly=True)]
Stack = Annotated[Array, types.Array(types.float64, 3, "A", readonly=True)]
# Contiguous arrays that their caller owns. A kernel may change them, or pass them to BLAS.
OwnVector = Annotated[Array, types.float64[::1]]
OwnMatrix = Annotated[Array, types.float64[:, ::1]]
OwnStack = Annotated[Array, types.float64[:, :, ::1]]
OwnMask = Annotated[Mask, types.boolean[::1]]

_Function = TypeVar("_Function", bound=Callable[..., object])


def kernel(function: _Function) -> _Function:
    """Compile a function for the types that annotate its parameters."""
    hints = get_type_hints(function, include_extras=True)
    del hints["return"]
    signature = tuple(
        hint.__metadata__[0] if hasattr(hint, "__metadata__") else as_numba_type(hint)
        for hint in hints.values()
    )
    compile_ = numba.njit([signature], cache=True, boundscheck=True, error_model="numpy")
    return cast(_Function, compile_(function))
