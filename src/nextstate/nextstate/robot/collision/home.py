"""Choosing a home that leaves a robot room to move."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.collision.checker import CollisionChecker
from nextstate.robot.collision.region import box_samples
from nextstate.robot.robot import Robot

_SAMPLES = 32
_MOVES = (0.4, -0.4, 0.8, -0.8, 1.2, -1.2, 1.6, -1.6)  # rad, of one joint at a time
_ROUNDS = 4
_COST = 0.1  # of a radian's move, in the share of poses around home that are too near
_LOAD = 0.5  # of an effort limit, which holding a new home may take


def clear_home(robot: Robot, checker: CollisionChecker) -> Array:
    """A pose near home around which the task has more room. Home itself, if it has enough."""
    amplitude = robot.spec.policy.amplitude
    samples = box_samples(_SAMPLES, len(robot.joints))

    def reach(pose: Array) -> Array:
        return np.asarray(np.minimum(amplitude, np.minimum(pose - robot.lower, robot.upper - pose)))

    def load(pose: Array) -> Array:
        return np.asarray(np.abs(robot.dynamics.gravity(pose)) / robot.max_effort)

    def cost(pose: Array, most: float) -> float:
        """Counting stops once it is past ``most``."""
        total = _COST * float(np.sum(np.abs(pose - robot.home) / robot.radian))
        total += bool(checker.problem(pose))
        for around in pose + reach(pose) * samples:
            if total >= most:
                break
            total += bool(checker.problem(around)) / _SAMPLES
        return total

    best, least = robot.home, cost(robot.home, np.inf)
    room, bearable = reach(best), np.maximum(load(best), _LOAD)
    for _ in range(_ROUNDS):
        start = best
        for move in _MOVES:
            for pose in start + np.diag(np.round(move * robot.radian, 3)):
                is_usable = (reach(pose) >= room - 1e-9).all() and (load(pose) <= bearable).all()
                if is_usable and (found := cost(pose, least)) < least:
                    best, least = pose, found
        if best is start:
            break
    return best
