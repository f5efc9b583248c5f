"""The poses of a scene's objects, which come more slowly than joint states, and late."""

import math
from dataclasses import replace

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Desired, Measurement
from nextstate.policy.learned_runner import LearnedRunner
from nextstate.robot.object_frames import ObjectFrames
from nextstate.robot.robot import Robot
from nextstate.robot.spec.scene_file import UNSEEN, SceneObject


class ObjectFeed:
    """Keeps the newest pose of each. ``now`` is in s on a steady clock."""

    def __init__(self, robot: Robot) -> None:
        self._objects, self._frames = robot.surroundings.objects, ObjectFrames(robot)
        self._rows = np.pad(robot.object_poses, [(0, 0), (0, 1)])
        self.published = {i: each.topic for i, each in enumerate(self._objects) if each.topic}
        self._stamps = dict.fromkeys(self.published, math.nan)
        self._heard = dict.fromkeys(self.published, -math.inf)

    def add(self, index: int, pose: Array, frame: str, stamp: float, now: float) -> None:
        """Raises InputError for an unusable pose. A repeated stamp is no news, unless it is 0."""
        self._rows[index, :7] = self._frames.in_scene(pose, frame)
        if stamp != self._stamps[index] or not stamp:
            self._stamps[index], self._heard[index] = stamp, now

    def rows(self, stamp: float, now: float) -> Array:
        """``Measurement.objects`` for the joint states with a stamp.

        A pose is as old as the stamps say, and at least as old as its message. One that has never
        come is the scene file's, with the age ``UNSEEN``.
        """
        for index, theirs in self._stamps.items():
            by_stamps = stamp - theirs if stamp and theirs > 0 else 0.0
            self._rows[index, 7] = min(max(by_stamps, now - self._heard[index], 0.0), UNSEEN)
        return self._rows.copy()

    def problem(self) -> str | None:
        """Which pose was too old when last asked for, for people."""
        ages = zip(self._objects, self._rows[:, 7], strict=True)
        return next((_stale(each) for each, age in ages if age > each.max_age), None)


def mark_stale(desired: Desired, robot: Robot, runner: object) -> Desired:
    """Give an infinite age to the poses that the policy has acted on though they are too old.

    Only the planner knows which it acts on, and this tells the monitor.
    """
    rows, objects = desired.measurement.objects, robot.surroundings.objects
    if rows is None or not isinstance(runner, LearnedRunner):
        return desired
    watched = runner.watched_objects
    stale = [i for i, o in enumerate(objects) if o.name in watched and rows[i, 7] > o.max_age]
    if not stale:
        return desired
    rows = rows.copy()
    rows[stale, 7] = math.inf
    return replace(desired, measurement=replace(desired.measurement, objects=rows))


def stale_pose(measurement: Measurement, robot: Robot) -> str | None:
    """Names a pose that ``mark_stale`` has marked."""
    if measurement.objects is None:
        return None
    ages = zip(robot.surroundings.objects, measurement.objects[:, 7].tolist(), strict=False)
    return next((_stale(each) for each, age in ages if age == math.inf), None)


def _stale(each: SceneObject) -> str:
    return (
        f"the pose of '{each.name}' is stale: nothing usable on {each.topic} is within its "
        f"max_age of {each.max_age:g} s"
    )
