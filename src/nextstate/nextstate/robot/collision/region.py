"""A box in joint space, around home, in which the robot is clear."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.collision.checker import CollisionChecker
from nextstate.robot.robot import Robot

_SAMPLES = 128
_STRIDES = (2.0, 1.0, 0.5, 0.25, 0.1)  # of the box's half width, in the search for the nearest pose
_SUSPECT = 0.3  # rad; a pair that no sample brings within this of its margin is not searched
_STEP = 0.05  # the share by which a joint's room shrinks at a time
_NEGLIGIBLE = 1e-3  # rad or m of room


def box_samples(count: int, joints: int) -> Array:
    """Points of the unit box, shape (count, J). Half of all coordinates lie on its faces."""
    return np.clip(np.random.default_rng(0).uniform(-2, 2, (count, joints)), -1, 1)


def clear_reach(robot: Robot, checker: CollisionChecker, wanted: Array) -> Array:
    """How far each joint may go either side of a clear home, up to ``wanted``, shape (J,).

    Poses are sampled, and each pair that comes near is searched for its nearest pose. Where that
    is too near, the joints that brought it there give way. This is a search, and no proof.
    """
    box, samples = _Box(robot, checker, wanted), box_samples(_SAMPLES, len(wanted))
    is_clear = not len(checker.margins)
    while not is_clear:
        slack = np.array([checker.distances(box.pose(at)) for at in samples]) - checker.margins
        spare = slack.min(axis=0) / checker.levers.max(axis=1)  # rad, at least
        is_clear = True
        for pair in np.argsort(spare)[: np.count_nonzero(spare < _SUSPECT)]:
            point = samples[slack[:, pair].argmin()]
            while box.slack(point := box.nearest(point, pair), pair) < 0:
                box.exclude(point, pair)
                is_clear = False
    return box.reach


class _Box:
    """A *point*, shape (J,), is a place in the box, with coordinates from -1 to 1."""

    def __init__(self, robot: Robot, checker: CollisionChecker, reach: Array) -> None:
        self._home, self._checker, self.reach = robot.home, checker, reach

    def pose(self, point: Array) -> Array:
        return np.asarray(self._home + self.reach * point)

    def slack(self, point: Array, pair: int) -> float:
        """By how many m a pair is farther apart than it has to be."""
        return self._checker.distance(self.pose(point), pair) - float(self._checker.margins[pair])

    def nearest(self, point: Array, pair: int) -> Array:
        """A pattern search, which ends early at a point that is too near."""
        least, levers = self.slack(point, pair), self._checker.levers[pair] * self.reach
        for stride in _STRIDES:
            if not 0 <= least < 2 * stride * levers.sum():
                break
            for joint in np.flatnonzero(levers):
                for step in (stride, -stride):
                    moved = point.copy()
                    moved[joint] = np.clip(point[joint] + step, -1, 1)
                    if moved[joint] != point[joint] and (slack := self.slack(moved, pair)) < least:
                        point, least = moved, slack
                        break
        return point

    def exclude(self, point: Array, pair: int) -> None:
        """Shrink until the point is clear, each joint by its part in closing the distance."""
        joints = np.flatnonzero(self._checker.levers[pair] * self.reach * point)
        while self.slack(point, pair) < 0:
            edge = self._edge(point, pair)  # inside an overlap, distances show no way out
            here, parts = self.slack(edge, pair), np.zeros(len(point))
            for joint in joints:
                eased = edge.copy()
                eased[joint] *= 1 - _STEP
                parts[joint] = max(self.slack(eased, pair) - here, 0.0)
            parts[joints] += 0.0 if parts.any() else 1.0
            reach = self.reach * (1 - _STEP * parts / parts.max())
            self.reach = np.where((reach < _NEGLIGIBLE) & (parts > 0), 0.0, reach)

    def _edge(self, point: Array, pair: int) -> Array:
        """Where the line from home to a point comes too near."""
        clear, near = 0.0, 1.0
        for _ in range(5):
            middle = (clear + near) / 2
            clear, near = (
                (middle, near) if self.slack(middle * point, pair) >= 0 else (clear, middle)
            )
        return near * point
