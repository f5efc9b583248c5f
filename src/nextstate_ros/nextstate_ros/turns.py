"""The order in which a node takes its messages in lockstep."""

from collections import deque
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from nextstate.core.ticks import ESTIMATE_EVERY

Callback = Callable[[Any], None]


class Turn(Enum):
    """The kinds of message within one tick, in the in-process loop's order."""

    INPUT = auto()
    STEP = auto()
    ESTIMATE = auto()


class Turns:
    """Holds each message back until its turn, since topics do not arrive in a common order.

    A node that takes no Steps (the monitor makes them) reads the tick from its input.
    """

    def __init__(self, lockstep: bool, may_begin: Callable[[], bool] = lambda: True) -> None:
        self._lockstep = lockstep
        self._may_begin = may_begin
        self._turn = Turn.INPUT
        self._callbacks: dict[Turn, Callback] = {}
        self._waiting: dict[Turn, deque[Any]] = {turn: deque() for turn in Turn}

    def take(self, turn: Turn, callback: Callback) -> Callback:
        """The callback to subscribe with. In real time nothing waits."""
        if not self._lockstep:
            return callback
        self._callbacks[turn] = callback

        def enqueue(message: Any) -> None:
            self._waiting[turn].append(message)
            self.advance()

        return enqueue

    def advance(self) -> None:
        """Deliver every message whose turn has come."""
        while self._waiting[self._turn] and (self._turn is not Turn.INPUT or self._may_begin()):
            message = self._waiting[self._turn].popleft()
            self._callbacks[self._turn](message)
            self._turn = self._after(message)

    def _after(self, message: Any) -> Turn:
        if self._turn is Turn.ESTIMATE:
            return Turn.INPUT
        if self._turn is Turn.INPUT and Turn.STEP in self._callbacks:
            return Turn.STEP
        answered = message.tick.number % ESTIMATE_EVERY == ESTIMATE_EVERY - 1
        return Turn.ESTIMATE if answered else Turn.INPUT
