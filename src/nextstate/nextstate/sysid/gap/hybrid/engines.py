"""Engines that add a network to another engine."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.sim.engine import BodyChanges, Drive, EffortLaw, Engine
from nextstate.sysid.gap.engine_replay import HasMemory
from nextstate.sysid.gap.hybrid.networks import Correction, tick_inertia, ticks_back


class _Wrapper(Engine):
    """Keeps the last ticks. Until there are enough of them, the oldest stands for the rest."""

    _adds_torque = True

    def __init__(self, inner: Engine, correction: Correction) -> None:
        super().__init__(inner.robot, inner.window)
        self.substeps, self.physics_step = inner.substeps, inner.physics_step
        self._inner, self._correction = inner, correction
        self._ages = ticks_back(inner.robot.period)
        self._ticks: deque[Array] = deque(maxlen=int(self._ages.max()) + 1)  # newest last

    def set_state(self, state: State) -> None:
        self._ticks.clear()
        self._inner.set_state(state)

    def recall(self, past: Array) -> None:
        """After ``set_state``: earlier ticks' position, velocity and torque, shape (M, 3, J)."""
        self._ticks.extend(past)
        if isinstance(self._inner, HasMemory):
            self._inner.recall(past)

    def nudge(self, state: State) -> None:
        """Move the robot, and keep the memory."""
        inner = self._inner
        (inner.nudge if isinstance(inner, _Wrapper) else inner.set_state)(state)

    def read_state(self) -> State:
        return self._inner.read_state()

    def set_parameters(self, parameters: BodyChanges) -> None:
        self._inner.set_parameters(parameters)

    def close(self) -> None:
        self._inner.close()

    def drive(self, drive: Drive) -> None:
        if not self.robot.has_free_base:
            super().drive(drive)
            return
        # A floating engine's steps are long, and only its own servos are stable in them.
        state, command = self.read_state(), np.atleast_2d(drive.commands).mean(axis=0)
        torque = self._lacking(state, self.motor_effort(drive, command, state))
        self._inner.drive(replace(drive, offset=drive.offset + self._adds_torque * torque))
        self._correct(torque)

    def step(self, effort: Array | EffortLaw) -> None:
        lacking: list[Array] = []

        def law(state: State) -> Array:
            asked = effort(state) if callable(effort) else effort
            if not lacking:
                lacking.append(self._lacking(state, asked))
            return asked + lacking[0] if self._adds_torque else asked

        self._inner.step(law if callable(effort) else law(self.read_state()))
        self._correct(lacking[0])

    def _lacking(self, state: State, asked: Array) -> Array:
        """The network's torque for the tick that begins."""
        self._ticks.append(np.array([state.position, state.velocity, asked]))
        rows = [self._ticks[max(len(self._ticks) - 1 - age, 0)] for age in self._ages]
        return np.asarray(self._correction.torque(np.array([rows]))[0])

    def _correct(self, torque: Array) -> None:
        """After the inner engine's tick."""


class ActuatorEngine(_Wrapper):
    """Each motor's torque comes from its recent commands and velocities."""


class ResidualEngine(_Wrapper):
    """Corrects the next state. The network gives that as a torque, which is simpler to learn."""

    _adds_torque = False

    def _correct(self, torque: Array) -> None:
        state, period = self.read_state(), self.robot.period
        gained = np.linalg.solve(tick_inertia(self.robot, state.position), period * torque)
        self.nudge(State(state.position + period / 2 * gained, state.velocity + gained, state.base))


def wrap(engine: Engine, corrections: Sequence[Correction]) -> Engine:
    """The engine inside each of the networks in turn."""
    for correction in corrections:
        wrapper = ActuatorEngine if correction.kind == "actuator" else ResidualEngine
        engine = wrapper(engine, correction)
    return engine
