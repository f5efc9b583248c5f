"""Noticing that a floating robot's corrections do harm."""

import math

import numpy as np

from nextstate.control.backoff import Authority
from nextstate.control.simulator.budget import Jitter
from nextstate.core.arrays import Array
from nextstate.core.ticks import Restraint
from nextstate.robot.robot import Robot

_OSCILLATION = 2.2  # times direct's jitter
_JITTER_ALLOWED = 1.2  # times direct's, for the action on the predicted state
_PREDICTION_RATE, _LEAST_PREDICTION = 8.0, 0.05  # 1/s for each unit of log excess; a share
_UNFELT = 0.001  # of the effort limit; with exact sensors, direct may have no jitter at all
_LOSS = 1.3  # times the description's error
_HARMLESS = 0.05  # an error's share of the forces
_MEMORY = 0.3  # s
_CLEAR = math.log(4.0)  # the most that one tick can say either way


class FloatingBackoff:
    """A policy has no reference to miss, so the loss is judged on the torque balance.

    The policy's own command is right for the description. A model that explains the motion worse
    than the description does asks for a worse command.
    """

    def __init__(self, robot: Robot) -> None:
        self._period = period = robot.period
        self._unfelt = float(np.sum((_UNFELT * robot.max_effort / robot.servo.gain) ** 2))
        self._authority, self._jitter = Authority(period), Jitter(period, 3)
        self._loss = 0.0  # the mean logarithm of the model's error over the description's
        self._shaking = 0.0  # the same of the command's jitter over direct's
        self._prediction = 1.0
        self.restraint = Restraint()

    def judge_errors(self, modelled: Array, described: Array, needed: Array) -> None:
        """Take what each leaves of one tick's balance, and the forces that were to be explained."""
        floor = _HARMLESS**2 * needed.dot(needed)
        squares = modelled.dot(modelled) + floor, described.dot(described) + floor
        self._loss = self._averaged(self._loss, *squares)

    def judge_commands(self, command: Array, action: Array, direct: Array) -> None:
        """Take one tick's. ``action`` is the policy's for the predicted state."""
        self._jitter.update(np.array([command, action, direct]))
        ours, _, theirs = (self._jitter.latest + self._unfelt).tolist()
        self._shaking = self._averaged(self._shaking, ours, theirs)
        predicted, theirs = np.sqrt(self._jitter.power[1:] + self._unfelt).tolist()
        # Where the description is far off, a robot under its commands would not stay this calm.
        credit = max(-self._loss, 0.0)
        excess = math.log(predicted / (_JITTER_ALLOWED * theirs)) - credit
        share = self._prediction - _PREDICTION_RATE * self._period * min(excess, 1.0)
        self._prediction = min(max(share, _LEAST_PREDICTION), 1.0)
        fault = (
            "the command oscillates"
            if self._shaking > math.log(_OSCILLATION) + credit / 2
            else None
        )
        if self._loss > math.log(_LOSS):
            fault = "the model explains the motion worse than the description"
        self._authority.update(fault)
        self.restraint = Restraint(self._authority.level, self._prediction)

    def describe(self) -> str:
        """For ``watch``."""
        if (level := self._authority.level) < 1:
            return f"backing off to {100 * level:.0f} %: {self._authority.reason}"
        return "on"

    def _averaged(self, mean: float, ours: float, theirs: float) -> float:
        """Take one tick's two squares into the running mean of their roots' log ratio."""
        ratio = min(max(math.log((ours + 1e-12) / (theirs + 1e-12)) / 2, -_CLEAR), _CLEAR)
        return mean - math.expm1(-self._period / _MEMORY) * (ratio - mean)
