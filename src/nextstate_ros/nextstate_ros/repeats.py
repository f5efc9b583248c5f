"""Dropping messages of ticks that a node has already dealt with."""

from collections.abc import Callable
from typing import Any

_MEMORY = 256  # ticks; a lower number belongs to a new run, whose tick 0 was missed


def without_repeats(callback: Callable[[Any], None]) -> Callable[[Any], None]:
    """For messages with a ``tick``. A bridge between networks can repeat and reorder them."""
    newest = 0

    def deliver(message: Any) -> None:
        nonlocal newest
        # The monitor numbers the Steps that answer no proposal by itself.
        if getattr(message, "proposed", True):
            number = message.tick.number
            if number and 0 <= newest - number < _MEMORY:
                return
            newest = number
        callback(message)

    return deliver
