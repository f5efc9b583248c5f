"""A user's trajectory as the task of an episode."""

import pathlib

import numpy as np
from scipy.interpolate import PPoly

from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.policy.motion.path import Path
from nextstate.policy.tracking.clearance import WayIn
from nextstate.policy.tracking.task import Approach, Coast, Shifted, Waypoint
from nextstate.robot.collision.checker import CollisionChecker
from nextstate.robot.robot import Robot

_WAITING = 1.2  # times the way in, for the time in which that is checked


class Replay(WayIn):
    """The way to a path's start, and then the path."""

    def __init__(
        self, robot: Robot, checker: CollisionChecker, start: State, path: Path, speed: float
    ) -> None:
        super().__init__(robot, checker, start, _first_pose(path), speed)
        self._path, self._speed = path, speed

    def at(self, time: float) -> Waypoint:
        if time < self.arrival:
            return super().at(time)
        origin = self.arrival - self._path.start / self._speed
        return Shifted(self._path, origin, self._speed).at(time)


def replay_time(robot: Robot, path: Path) -> float:
    """The s that a replay takes, from home or from where the last one ended."""
    starts = robot.at_rest(), path.at(path.end).state
    way_in = max(Approach(each, _first_pose(path), robot).duration for each in starts)
    return _WAITING * way_in + path.end - path.start


def save_path(path: Path, file: pathlib.Path) -> None:
    """In a form that the policy node reads within a tick. It is no file for keeping."""
    np.savez(file, coefficients=path.polynomials.c, times=path.polynomials.x)


def load_path(file: pathlib.Path, robot: Robot) -> Path:
    """What ``save_path`` wrote."""
    try:
        with np.load(file) as arrays:
            polynomials = PPoly(arrays["coefficients"], arrays["times"])
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{file}: cannot be read on the nodes' machine: {error}") from error
    if polynomials.c.shape[2:] != robot.home.shape:
        raise InputError(f"{file}: is no path of this robot")
    return Path(polynomials)


def _first_pose(path: Path) -> Coast:
    return Coast(path.at(path.start).state.stilled())
