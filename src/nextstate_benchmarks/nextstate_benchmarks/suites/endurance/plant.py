"""The robot's side: a simulated arm behind unreliable links, which checks every command."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.safety.limits import Limits
from nextstate.sim.gaps.target import Target

Message = TypeVar("Message")
# From a tick and a random number below 1, how many ticks late each copy of a message is.
Delays = Callable[[int, float], tuple[int, ...]]

_ROUNDING = 1 + 1e-9


class StateMessage(NamedTuple):
    """What one joint-state message holds."""

    stamp: float  # s
    state: State


class Link(Generic[Message]):
    """Delivers each message once and at once, unless it has been given ``delays``."""

    def __init__(self, seed: int) -> None:
        self.delays: Delays | None = None
        self._rng = np.random.default_rng(seed)
        self._under_way: defaultdict[int, list[Message]] = defaultdict(list)

    def send(self, message: Message, tick: int) -> None:
        """Put a message on its way."""
        delays = self.delays  # another thread may change it
        for delay in delays(tick, self._rng.random()) if delays else (0,):
            self._under_way[tick + delay].append(message)

    def arrivals(self, tick: int) -> list[Message]:
        """Call it for every tick, after that tick's messages have been sent."""
        return self._under_way.pop(tick, [])


class Audit:
    """Counts the commands that an effort robot's file does not allow."""

    METRICS = ("commands", "commands_non_finite", "commands_outside_limits", "commands_too_abrupt")

    def __init__(self, robot: Robot) -> None:
        self._max_effort, self._period = robot.max_effort, robot.period
        self._max_rate = Limits(robot).max_rate
        self._last: tuple[Array, float] | None = None
        self.counts = Counter(dict.fromkeys(self.METRICS, 0))
        self.peak_effort_share = 0.0

    def check(self, command: Array, now: float) -> bool:
        """Take a command that arrived at a time in s, and say whether a motor could follow it."""
        self.counts["commands"] += 1
        if command.shape != self._max_effort.shape or not np.isfinite(command).all():
            self.counts["commands_non_finite"] += 1
            return False
        share = float(np.abs(command / self._max_effort).max())
        self.peak_effort_share = max(self.peak_effort_share, share)
        self.counts["commands_outside_limits"] += share > _ROUNDING
        if self._last is not None:
            before, then = self._last
            allowed = _ROUNDING * self._max_rate * max(now - then, self._period)
            self.counts["commands_too_abrupt"] += bool((np.abs(command - before) > allowed).any())
        self._last = command, now
        return True


class FaultyPlant:
    """Like a forward controller it holds its last command forever. Braked, it follows none."""

    def __init__(self, robot: Robot, target: Target) -> None:
        self._period, self._target = robot.period, target
        self.audit = Audit(robot)
        self.states: Link[StateMessage] = Link(seed=1)
        self.commands: Link[Array] = Link(seed=2)
        self.ticks = self.ticks_in_control = 0
        self.may_hurry = False  # whether a tick may end as soon as it has been answered
        self.is_braked = False
        self.clock_offset = time.time()  # s
        self.clock_stands = self.garbles = self.is_carried_home = False
        self.stalls = 0  # of this process, which the graph cannot tell from lost states
        self._stamp, self._advanced = 0.0, math.inf
        self._max_age = Limits(robot).max_age

    @property
    def seconds(self) -> float:
        """Robot time so far."""
        return self.ticks * self._period

    def take(self, command: Array) -> None:
        """A command has arrived, which may have any shape and content."""
        if self.audit.check(command, time.monotonic()):
            self.commands.send(command, self.ticks)

    def brake(self) -> None:
        """Stop dead, until ``is_braked`` is cleared."""
        self.is_braked = True
        self._target.brake()

    def advance(self, in_control: bool) -> list[StateMessage]:
        """Run one tick, and return the messages that are now due."""
        then, self._advanced = self._advanced, time.monotonic()
        self.stalls += self._advanced - then > self._max_age
        arrived = self.commands.arrivals(self.ticks)
        if self.is_carried_home:
            self.is_braked, self.is_carried_home = True, False
            self._target.reset(self.ticks)
        self._target.step(arrived[-1] if arrived and not self.is_braked else None)
        self.ticks += 1
        self.ticks_in_control += in_control and not self.is_braked
        if not self.clock_stands:
            self._stamp = self.clock_offset + self.seconds
        self.states.send(StateMessage(self._stamp, self._reading()), self.ticks)
        return self.states.arrivals(self.ticks)

    def _reading(self) -> State:
        state = self._target.measure()
        if not self.garbles or self.ticks % 5:
            return state
        values = np.array([state.position, state.velocity])
        values.flat[self.ticks % values.size] = math.nan if self.ticks % 3 else math.inf
        return State(*values)
