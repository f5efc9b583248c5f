"""Which points may be on the ground, and how that ground lies.

On a flat floor the low feet stand and the floor never moves, which holds an estimate best. So that
is believed until feet that stand still say otherwise.
"""

import math
from typing import NamedTuple

import numpy as np

from nextstate.estimation.base.footing import MOST_POINTS, Footing, Point, Vector
from nextstate.estimation.base.stance import BaseMotion, Miss
from nextstate.estimation.base.unevenness import LEAST_STEP, STILL, Unevenness
from nextstate.robot.robot import Robot

_REACH = 0.005  # m above a flat floor within which points are looked at
_DEVIATIONS = 2.5
_CLEAR_STEP = 0.02  # m, which shows even in a foot that slides or sinks in
_SLOW = 0.5  # m/s, below which a foot may stand
_ALIKE = 0.05  # m/s by which the speeds of points that stand may differ
_ROCKING = 0.2  # rad/s, beyond which a foot is on its edge
_GRADE = 0.3  # m by which the ground may rise over a metre
_LEVER = 0.03  # m; points that are closer together are one foothold


class _Moving(NamedTuple):
    point: Point
    speed: float  # m/s over the ground, with its change over the tick


class Footholds:
    """Heights count from the *anchor*, the ground under one of the feet that stand."""

    def __init__(self, robot: Robot, footing: Footing) -> None:
        self._footing, self.unevenness = footing, Unevenness(robot)
        self.anchor = (0.0, 0.0)  # m in the world, along x and y
        self.gradient = np.zeros(2)  # of the plane through the points that stand
        self.least_height = -math.inf  # m of the base, at which no foot is deep in a level floor
        self._place = (0.0, 0.0)  # m from the base, of the coming anchor
        self._speed = math.inf  # of the stillest point

    def points(self, motion: BaseMotion, travel: Vector, gravity: float) -> list[Point]:
        """Lowest first. On uneven ground, those that stand are given as level with each other."""
        level, step, is_borne = -motion.height, self.unevenness.most, motion.load[2] > gravity / 2
        points = self._footing.points(level, _REACH, travel, step)
        if is_borne and not (points and points[0].height < level + _REACH):  # it may be lower
            level = -self._footing.clearance()
            points = self._footing.points(level, _REACH, travel, step)
        moving = [_Moving(point, _speed(point, motion)) for point in points]
        steady = self._steadiest(moving)
        self._speed = min((each.speed for each in steady), default=math.inf)
        still = [each.point for each in steady if each.speed < STILL]
        depth = max(motion.load[2], gravity) / points[0].spring.stiffness if points else 0.0
        self.unevenness.watch([point.height for point in still], motion.time, depth)
        self.least_height = -math.inf
        self._place = (self._place[0] - travel[0], self._place[1] - travel[1])
        if not self.unevenness.size:
            self._place, self.gradient = points[0].place if points else self._place, np.zeros(2)
        elif points:
            self.least_height = -points[0].height - points[0].spring.slack - depth
            self._fit_gradient(still)
            points = self._levelled(moving, steady)
            if is_borne:
                return points
        return [point for point in points if point.height < level + _REACH][:MOST_POINTS]

    def move_anchor(self, height: Miss, base: tuple[float, float], is_sure: bool = False) -> float:
        """Take what the feet say. Returns how far the anchor may have risen or sunk, in m^2.

        ``is_sure`` says that the base's motion is measured, so that only the ground can be wrong.
        """
        before, self.anchor = self.anchor, (base[0] + self._place[0], base[1] + self._place[1])
        miss = abs(height.error)
        # With a foot still, it is not the velocity that erred.
        least = LEAST_STEP if self._speed < STILL else _CLEAR_STEP if is_sure else math.inf
        if miss > least + _DEVIATIONS * math.sqrt(height.variance):
            self.unevenness.widen(miss)
            return miss**2
        return min(self.unevenness.size, _GRADE * math.dist(before, self.anchor)) ** 2

    def _steadiest(self, moving: list[_Moving]) -> list[_Moving]:
        """Each foot's stillest points. Only the lowest of those, unless it lies flat."""
        least: dict[int, float] = {}
        for point, speed in moving:
            least[point.foot] = min(speed, least.get(point.foot, math.inf))
        steady = []
        for each in moving:
            if each.speed <= least.get(foot := each.point.foot, -math.inf) + _ALIKE:
                steady.append(each)
                if (
                    foot not in self._footing.flat_feet
                    or math.hypot(*each.point.spin[:2]) > _ROCKING
                ):
                    del least[foot]
        return steady

    def _levelled(self, moving: list[_Moving], steady: list[_Moving]) -> list[Point]:
        standing = [each for each in steady if each.speed <= max(_SLOW, 2 * self._speed)]
        # A new anchor has a height of its own, and at first says nothing about the velocity.
        kept = (each for each in standing if math.dist(each.point.place, self._place) < _LEVER)
        anchor = next(kept, standing[0])
        level, self._place = anchor.point.height, anchor.point.place
        return sorted(
            point._replace(height=level) if speed <= anchor.speed + _ALIKE else point
            for point, speed in moving
            if (level if speed > anchor.speed + _ALIKE else standing[0].point.height)
            <= point.height
            <= level + self.unevenness.size
        )

    def _fit_gradient(self, still: list[Point]) -> None:
        """Along a direction that the points do not span, it stays as it was."""
        if len(still) > 1:
            places = np.array([(*point.place, point.height) for point in still])
            apart, above = np.split(places - places.mean(axis=0), [2], axis=1)
            normal = apart.T @ apart + _LEVER**2 * np.eye(2)
            change = np.linalg.solve(normal, apart.T @ (above[:, 0] - apart @ self.gradient))
            self.gradient = self.gradient + change


def _speed(point: Point, motion: BaseMotion) -> float:
    (x, y, z), (ex, ey, ez) = point.velocity, motion.velocity
    (bx, by, bz), (ox, oy, oz) = point.velocity_before, motion.velocity_before
    x, y, z = x + ex, y + ey, z + ez
    return math.hypot(x, y, z, x - bx - ox, y - by - oy, z - bz - oz)
