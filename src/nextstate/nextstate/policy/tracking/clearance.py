"""Keeping clear while the loop runs: checking the way into a task, and watching the robot."""

import math
from collections.abc import Iterator

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.policy.tracking.task import Approach, Coast, Trajectory, Waypoint
from nextstate.policy.tracking.workspace import COAST_TIME
from nextstate.robot.collision.checker import TRACKING_ERROR, CollisionChecker
from nextstate.robot.robot import Robot

_AHEAD = 10.0  # a way is checked this many times as fast as it is run, which bounds a tick's work
_LONGEST_STEP = 0.05  # s between the points of a way that are checked
_GRAZE = 0.02  # of its margin, by which a pair that starts too near may come nearer


def resting_place(state: State) -> Array:
    """Where coming to rest from a state ends."""
    return np.asarray(state.position + COAST_TIME * state.velocity)


class WayIn:
    """A trajectory that comes to rest while its way is checked, and then eases into a task.

    It takes the direct way, or else the one through home. With neither clear it stays put, and
    ``problem`` says why.
    """

    def __init__(
        self, robot: Robot, checker: CollisionChecker, start: State, task: Trajectory, speed: float
    ) -> None:
        self._robot, self._checker = robot, checker
        self._coast = Coast(start)
        self._rest = rest = robot.at_rest(resting_place(start))
        to_home = Approach(rest, Coast(robot.at_rest()), robot, speed)
        self._ways = [
            [Approach(rest, task, robot, speed)],
            [to_home, Approach(robot.at_rest(), task, robot, speed)],
        ]
        # An arm that is parked on its table, or folded up, may leave.
        parked = checker.distances(rest.position) - _GRAZE * checker.margins
        self._least = np.minimum(checker.margins, parked)
        self._work: Iterator[bool] = self._search()
        self._legs: list[Approach] = []
        self._departure = math.inf  # s
        self.problem = ""

    @property
    def arrival(self) -> float:
        """The s after the start at which it has joined the task. Infinite until a way is found."""
        return self._departure + sum(leg.duration for leg in self._legs)

    def advance(self, time: float) -> None:
        """Do a tick's share of the check, some seconds after the start."""
        if next(self._work, False):
            self._departure = time

    def at(self, time: float) -> Waypoint:
        coast = self._coast.at(time)
        if time < self._departure:
            return coast
        time, (*earlier, leg) = time - self._departure, self._legs
        if earlier:
            is_past = time >= earlier[0].duration
            time, leg = (time - earlier[0].duration, leg) if is_past else (time, earlier[0])
        point = leg.at(time)
        return Waypoint(  # with what is left of the coast
            point.position + coast.position - self._rest.position,
            point.velocity + coast.velocity,
            point.acceleration + coast.acceleration,
        )

    def _search(self) -> Iterator[bool]:
        """Pauses after each tick's share, and says whether a way has been found."""
        problems = []
        for legs in self._ways:
            for problem in (problem for leg in legs for problem in self._check(leg)):
                if problem:
                    problems.append(problem)
                    break
                yield False
            else:
                self._legs = legs
                yield True
                return
        self.problem = f"on the way from this pose, {problems[0]}. Move the robot nearer to home"

    def _check(self, leg: Approach) -> Iterator[str]:
        """What is in the way, if anything, for each tick's share of a leg."""
        time, stride = 0.0, _AHEAD * self._robot.period
        for end in np.arange(stride, leg.duration + stride, stride):
            problem = ""
            while time < end and not problem:
                point = leg.at(time)
                for pose in (point.position, resting_place(point.state)):
                    problem = problem or self._checker.problem(pose, self._least)
                # No pair can cross its margin between points that are this near.
                pace = float(np.sum(np.abs(point.velocity) / self._robot.radian))
                time += min(TRACKING_ERROR / max(pace, 1e-9), _LONGEST_STEP)
            yield problem


class ProximityGuard:
    """Notices a robot whose tracking error has used up half of a margin."""

    def __init__(self, robot: Robot, checker: CollisionChecker, start: Array) -> None:
        self._checker, self._levers = checker, checker.levers / robot.radian
        self._least = np.full_like(checker.margins, -np.inf)
        self._measure(start)

    def problem(self, pose: Array) -> str:
        """What a pose is too near to, if anything."""
        if (self._levers @ np.abs(pose - self._pose) < self._spare).all():
            return ""
        self._measure(pose)
        return self._checker.problem(pose, self._least) if (self._spare < 0).any() else ""

    def _measure(self, pose: Array) -> None:
        distances, margins = self._checker.distances(pose), self._checker.margins
        # A pair that began too near has to keep its distance once it has gained it.
        self._least = np.maximum(self._least, np.minimum(distances, margins) - margins / 2)
        self._pose, self._spare = pose, distances - self._least
