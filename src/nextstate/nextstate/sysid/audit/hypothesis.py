"""A way to read a log, and the usual mistakes that lead from one to another."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from nextstate.robot.robot import Robot
from nextstate.sysid.audit.samples import Samples

DEGREE = math.pi / 180
DOWN = (0.0, 0.0, -1.0)
SLIGHT_TILT = math.radians(20)  # a mount that is off by less is a reality gap like any other

Order = tuple[int, ...]  # for each joint, the log's column
Scales = tuple[float, ...]  # for each of the log's columns


@dataclass(frozen=True)
class Hypothesis:
    """What a log's columns mean, and how its robot differs from the robot file."""

    states: Order
    commands: Order
    state_scales: Scales
    command_scales: Scales
    adds_gravity: bool
    amperes: bool = False
    down: tuple[float, float, float] = DOWN  # gravity's direction, where the robot file has -z

    @classmethod
    def as_read(cls, samples: Samples) -> "Hypothesis":
        """That the files are right."""
        count = samples.position.shape[1]
        order, ones = tuple(range(count)), (1.0,) * count
        return cls(order, order, ones, ones, samples.adds_gravity)

    @property
    def tilt(self) -> float:
        """The angle between this mounting and the robot file's."""
        return math.acos(min(max(-self.down[2], -1.0), 1.0))

    def mistakes(self, samples: Samples) -> float:
        """How many it assumes. Where the data cannot choose, the commands take the blame."""
        same = np.arange(len(self.states))
        states, commands = np.array(self.state_scales), np.array(self.command_scales)
        orders = {self.states, self.commands} - {tuple(same)}
        count = sum(0.5 + np.sum(order != same) / 4 for order in orders)
        count += np.sum((states[list(self.states)] < 0) | (commands[list(self.commands)] < 0))
        count += 0.2 * (np.sum(states < 0) + np.any(self.states != same))
        count += np.any(np.abs([states, commands]) != 1)
        # These add little freedom to fit with, unlike a choice among many joints or mountings.
        gravity = 0.25 if samples.kind == "effort" else 0.6
        count += gravity * (self.adds_gravity != samples.adds_gravity) + 0.1 * self.amperes
        return float(count + (self.tilt > SLIGHT_TILT))


def neighbours(
    now: Hypothesis, robot: Robot, samples: Samples, suspects: Sequence[int]
) -> Iterator[Hypothesis]:
    """Each that is one mistake away, other mountings apart. Only ``suspects`` are tried singly."""
    degrees = np.where(robot.revolute, DEGREE, 1.0)
    in_degrees = replace(now, state_scales=_in(degrees, now.state_scales))
    if np.abs(samples.position).max() > math.pi:  # degrees are larger numbers than this
        yield in_degrees
        if samples.kind != "effort":
            yield replace(in_degrees, command_scales=_in(degrees, now.command_scales))
    if samples.kind != "effort":
        yield replace(now, command_scales=_in(degrees, now.command_scales))
    elif not robot.has_contacts:
        yield replace(now, amperes=not now.amperes)
    if not robot.has_contacts:
        yield replace(now, adds_gravity=not now.adds_gravity)
        if samples.kind == "effort":  # each hides the other
            yield replace(now, amperes=not now.amperes, adds_gravity=not now.adds_gravity)
    for joints in (*([joint] for joint in suspects), range(len(now.states))):
        states = _mirrored(now.state_scales, [now.states[joint] for joint in joints])
        commands = _mirrored(now.command_scales, [now.commands[joint] for joint in joints])
        yield replace(now, command_scales=commands)
        yield replace(now, state_scales=states)
        yield replace(now, state_scales=states, command_scales=commands)
    for order in _orders(robot.joints, suspects):
        states, commands = (tuple(each[i] for i in order) for each in (now.states, now.commands))
        yield replace(now, commands=commands)
        yield replace(now, states=states)
        yield replace(now, states=states, commands=commands)


def _in(units: Sequence[float] | np.ndarray, scales: Scales) -> Scales:
    return tuple(np.copysign(units, scales).tolist())


def _mirrored(scales: Scales, columns: Sequence[int]) -> Scales:
    return tuple(-scale if index in columns else scale for index, scale in enumerate(scales))


def _orders(names: Sequence[str], suspects: Sequence[int]) -> Iterator[Sequence[int]]:
    """Reversed, sorted by name as many drivers list them, shifted by one, or with two swapped."""
    same = list(range(len(names)))
    by_name = np.argsort(names)
    yield from (same[::-1], by_name.tolist(), np.argsort(by_name).tolist())
    yield from (same[1:] + same[:1], same[-1:] + same[:-1])
    for first, second in combinations(suspects, 2):
        yield [{first: second, second: first}.get(joint, joint) for joint in same]
