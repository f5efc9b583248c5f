"""The two adaptive baselines, as we understand them from their names."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dposv

from nextstate.control.network import state_row
from nextstate.control.simulator.inversion import Inversion
from nextstate.core.arrays import Array
from nextstate.core.ticks import Desired, State, Step
from nextstate.demo.baseline import Direct
from nextstate.robot.robot import Robot
from nextstate.sim.engine import make_engine
from nextstate.sim.floating.identified import OneTickSimulator
from nextstate.sim.floating.response import StepResponse


@dataclass(frozen=True)
class Scales:
    """The mean and spread of state rows and of commands on the source, which cost no samples."""

    state_mean: Array
    state_spread: Array
    command_mean: Array
    command_spread: Array

    @classmethod
    def of(cls, steps: list[Step]) -> "Scales":
        """From the source's episodes."""
        rows = np.array([state_row(step.measurement.state) for step in steps])
        commands = np.array([step.command for step in steps])
        return cls(rows.mean(0), rows.std(0) + 0.01, commands.mean(0), commands.std(0) + 1e-3)

    def state(self, state: State) -> Array:
        """A row of about unit size."""
        return (state_row(state) - self.state_mean) / self.state_spread

    def command(self, command: Array) -> Array:
        """A row of about unit size."""
        return (command - self.command_mean) / self.command_spread


class _OnTheSourceModel(Direct):
    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._source = OneTickSimulator(make_engine(robot.source_engine, robot))
        self._inversion = Inversion(self._source)

    def prediction_error(self, now: State, shift: int = 0) -> Array:
        """Measured minus predicted velocity, if commands act ``shift`` ticks late."""
        predicted = self._source.follow(self.past[0][0], self.past[shift][1])
        return self._source.velocity_of(now) - self._source.velocity_of(predicted)

    def response(self, desired: Desired) -> StepResponse:
        """The source's own linearisation, which is the one that nextstate uses."""
        return self._inversion.response(desired.start, desired.action, 0.0, desired.next)

    def close(self) -> None:
        self._source.close()


class OutputErrorControl(_OnTheSourceModel):
    """Plans on the source model plus a low-passed prediction error."""

    GRID = {
        "share": (0.1, 0.02, 0.4, 1.0),
        "caution": (0.02, 0.5),
        "base": (1, 3, 10),
        "shift": (0, 1),
    }

    def __init__(
        self, robot: Robot, _: Scales, share: float, caution: float, base: float, shift: float
    ) -> None:
        super().__init__(robot)
        self._share, self._caution, self._shift = share, caution, int(shift)
        self._base = base

    def restart(self) -> None:
        self._error: Array | float = 0.0

    def correct(self, desired: Desired) -> Array:
        fresh = self.prediction_error(desired.start, self._shift)
        self._error = error = self._error + self._share * (fresh - self._error)
        response = self.response(desired)
        return (
            desired.action
            + response.effort_for(-error, self._caution, self._base) / self._robot.servo.gain
        )


class GaussianAdaptation(_OnTheSourceModel):
    """Plans on a local linear-Gaussian model: the source, plus a regression of its recent errors
    on the state and the last two commands. ``prior`` is the source's weight, in ticks."""

    GRID = {
        "memory": (1.0, 0.1, 10.0),
        "prior": (10.0, 0.1, 1.0, 300.0),
        "caution": (0.02, 0.5),
        "base": (1, 3, 10),
    }

    def __init__(
        self, robot: Robot, scales: Scales, memory: float, prior: float, caution: float, base: float
    ) -> None:
        super().__init__(robot)
        self._scales, self._caution, self._base = scales, caution, base
        self._kept = math.exp(-robot.period / memory)
        self._prior = prior * np.eye(1 + len(scales.state_mean) + 2 * len(robot.joints))

    def restart(self) -> None:
        self._normal: Array | float = 0.0
        self._right: Array | float = 0.0

    def correct(self, desired: Desired) -> Array:
        (state, command), (_, earlier) = self.past
        seen = self._features(state, command, earlier)
        error = self.prediction_error(desired.start)
        self._normal = self._kept * self._normal + np.outer(seen, seen)
        self._right = self._kept * self._right + np.outer(seen, error)
        weights = dposv(self._normal + self._prior, self._right)[1]
        expected = self._features(desired.start, desired.action, command) @ weights
        gain = self._robot.servo.gain
        learned = weights[: len(gain)].T / (self._scales.command_spread * gain)
        response = self.response(desired)
        response = replace(response, gain=response.gain + learned)
        return desired.action + response.effort_for(-expected, self._caution, self._base) / gain

    def _features(self, state: State, command: Array, earlier: Array) -> Array:
        scales = self._scales
        parts = (scales.command(command), scales.command(earlier), scales.state(state), [1.0])
        return np.concatenate(parts)
