"""Rows of numbers that pile up in blocks, and are later moved out without a second copy."""

import mmap

import numpy as np
from numpy.typing import NDArray

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.logs.limits import MAX_VALUES

Indices = NDArray[np.int64]
_OWN_PAGES = 1 << 16  # bytes from which a block gets pages of its own


class Budget:
    """Counts the numbers kept from one log, and refuses the log once they are too many."""

    def __init__(self, source: object) -> None:
        self.source = source
        self._used = 0

    def spend(self, values: int) -> None:
        """Account for more numbers."""
        self._used += values
        if self._used > MAX_VALUES:
            raise InputError(
                f"{self.source}: holds more than the {MAX_VALUES:,} numbers that are accepted "
                "from one log. Split it, and give the parts as separate logs."
            )


class Blocks:
    """A table of shape (N, width) that grows downward. Rows never put hold NaN."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._blocks: list[tuple[int, Array]] = []

    def put(self, first_row: int, values: Array) -> None:
        """Keep a copy of ``values`` as the rows from ``first_row`` on."""
        self._budget.spend(values.size)
        if values.nbytes < _OWN_PAGES:
            block = np.empty(values.shape)
        else:  # the allocator would keep freed blocks from the system, doubling the peak
            block = np.frombuffer(mmap.mmap(-1, 8 * values.size)).reshape(values.shape)
        block[:] = values
        self._blocks.append((first_row, block))

    def drain(self, rows: Indices, columns: list[int]) -> Array:
        """The given rows and columns, with NaN for row -1. This empties the table."""
        missing = rows < 0
        if missing.any():  # repeat the row before, which keeps sorted rows sorted
            before = np.maximum.accumulate(rows.clip(min=0))
            np.copyto(before, rows, where=~missing)
            result = self.drain(before, columns)
            result[missing] = np.nan
            return result
        if not is_sorted(rows):
            order = np.argsort(rows, kind="stable")
            return self.drain(rows[order], columns)[np.argsort(order)]
        result = np.empty((len(rows), len(columns)))
        done = len(rows)  # the result is filled from here on
        while self._blocks:
            first, block = self._blocks.pop()
            low, high = np.searchsorted(rows, [first, first + len(block)])
            if columns != list(range(block.shape[1])):
                block = block.take(columns, axis=1)
            block.take(rows[low:high] - first, axis=0, out=result[low:high], mode="clip")
            result[high:done] = np.nan
            done = int(low)
        result[:done] = np.nan
        return result


def is_sorted(values: Indices) -> bool:
    """Whether values never fall."""
    return bool((values[1:] >= values[:-1]).all())
