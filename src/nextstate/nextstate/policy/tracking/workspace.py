"""Where a robot's generated motion may go. It is worked out once, and not on a control tick."""

import math
from functools import cached_property

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.collision.checker import CollisionChecker
from nextstate.robot.collision.region import clear_reach
from nextstate.robot.robot import Robot

COAST_TIME = 0.15  # s, the time constant of coming to rest
_RANGE_SHARE = 0.8  # of the room between home and a joint limit
# The task's sines at their fastest: their shares of the amplitude, and of the frequency.
_FASTEST = ((3 / 7, 1 / 3), (2 / 7, 2 / 3), (2 / 7, 1.0))
_KEPT = 16


class Workspace:
    """A robot's collision checker, and the amplitudes at which the task is clear."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self.checker = CollisionChecker(robot, robot.surroundings)
        self.problem = home_problem(robot, self.checker)  # why nothing may move, if so
        room = np.minimum(robot.home - robot.lower, robot.upper - robot.home)
        self._wanted: Array = np.minimum(robot.spec.policy.amplitude, _RANGE_SHARE * room)
        pace = 2 * math.pi * robot.spec.policy.frequency * COAST_TIME
        # Coming to rest carries a joint past its amplitude, by this factor at most.
        self._overrun = sum(share * math.hypot(1, band * pace) for share, band in _FASTEST)
        if robot.spec.policy.has_reference:
            _ = self.amplitude  # the search takes longer than a tick may

    @cached_property
    def amplitude(self) -> Array:
        """The farthest that the task takes each joint from home, shape (J,)."""
        if self.problem:
            return np.zeros_like(self._wanted)
        wanted = np.minimum(self._wanted, blind_limit(self._robot, self.checker))
        reach = clear_reach(self._robot, self.checker, self._overrun * wanted)
        return np.where(reach < self._overrun * wanted, reach / self._overrun, wanted)

    def notes(self) -> list[str]:
        """What is checked, and which joints that leaves little room, a sentence each."""
        joints = zip(self._robot.joints, self.amplitude, self._wanted, strict=True)
        tight = [f"{name} ({got:.2f})" for name, got, wanted in joints if got < wanted / 2]
        cramped = f"These joints get under half of policy.amplitude: {', '.join(tight)}"
        return self.checker.caveats() + [cramped] * bool(tight)

    def holds(self, position: Array) -> bool:
        """Whether a pose is in the clear box, so that any straight way to the task is clear too."""
        return bool((np.abs(position - self._robot.home) <= self._overrun * self.amplitude).all())


def blind_limit(robot: Robot, checker: CollisionChecker) -> Array:
    """The farthest from home that missing collision shapes allow each joint, shape (J,)."""
    return np.where(checker.blind, robot.spec.policy.blind_amplitude * robot.radian, np.inf)


def home_problem(robot: Robot, checker: CollisionChecker) -> str:
    """Why no motion around home can be clear. Empty if some can."""
    problem = checker.problem(robot.home)
    return problem and (
        f"at home, {problem}. Choose another home in {robot.path}, or say in a scene file "
        "what is really there (mounting_plane, objects, ignore)"
    )


_known: dict[tuple[str, ...], Workspace] = {}  # the least recently used first


def workspace_of(robot: Robot) -> Workspace:
    """Every rig loads its robot anew, so equal robots share one."""
    spec, description = robot.spec, robot.description
    key = (
        spec.model_dump_json(include={"joints", "policy", "mounting", "floating_base"}),
        str((robot.path, description.path, description.packages, robot.collides)),
        str(robot.scene_folder),
        description.urdf,
        robot.surroundings.model_dump_json(),
    )
    _known[key] = _known.pop(key) if key in _known else Workspace(robot)
    if len(_known) > _KEPT:
        del _known[next(iter(_known))]
    return _known[key]
