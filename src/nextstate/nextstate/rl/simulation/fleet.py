"""A batch of simulated robots with motors and sensors: what ``engines.target`` is for one."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.rl.ranges import LONGEST_DELAY, NOISES, TERRAIN
from nextstate.rl.simulation.rows import to_state
from nextstate.rl.simulation.simulator import Simulator
from nextstate.robot.scene.ground import Ground
from nextstate.sim.gaps.effects import MotorNoise

Indices = NDArray[np.intp]

_NOISE_MEMORY = MotorNoise.model_fields["time_constant"].default  # s


class Fleet:
    """``rows``, shape (N, R), are the true states, and ``values`` (N, P) those of ``names``.

    A base's height counts from the ground under it, as observations and the fall check need it.
    An arm's scene has the true poses ``objects`` (N, objects, 7), and the ``wrench`` on the tool.
    States, commands and noise are in ``memory``, which may be a GPU's. The rest is the host's.
    """

    def __init__(self, simulator: Simulator, names: Sequence[str], size: int, seed: int) -> None:
        self._simulator, self._names = simulator, tuple(names)
        self._robot = robot = simulator.robot
        self._joints = joints = len(robot.joints)
        self._rng = np.random.default_rng([seed, 0xF1])
        self.bodies = simulator.make_bodies(size)
        self.memory, put = self.bodies.memory, self.bodies.memory.put
        self._reshapes = simulator.reshapes(names)
        self._is_late = bool(simulator.delay or simulator.lag or {"delay", "lag"} & set(names))
        self.everyone: Indices = np.arange(size)
        self.rows: Array = put(np.zeros((size, 2 * joints + 13 * robot.has_free_base)))
        self.values: Array = np.zeros((size, len(names)))
        self._described = robot.object_poses[: len(robot.solid_objects)]
        self.objects: Array = np.tile(self._described, (size, 1, 1))
        self.wrench: Array = np.zeros((size, 6))
        self._of = {name: put(np.zeros((size, 1))) for name in ("delay", "lag", *NOISES)}
        self.delay_share = 1.0  # of the delay that acts, from the next ``configure`` on
        self._has_lag = bool(simulator.lag or "lag" in names)
        remembers = self._is_late or simulator.groundings
        ticks = math.ceil(LONGEST_DELAY / robot.period) + 3 if remembers else 1
        self._commands = put(np.zeros((size, ticks, joints)))  # newest first, as is the past
        self._past = (
            put(np.zeros((size, ticks, self.rows.shape[1]))) if simulator.groundings else None
        )
        self._grounds: dict[int, Ground | None] = {}  # by robot, if the ground is randomised
        self._is_fresh = np.ones(size, dtype=bool)
        self._motor, self._hum, self._offset = put(np.zeros((3, size, joints)))

    def configure(self, indices: Indices, values: Array) -> None:
        """Give some robots other parameters, shape (len(indices), P). They keep their states."""
        simulator = self._simulator
        self.values[indices] = values
        given = dict(zip(self._names, values.T, strict=True))
        if self._is_late:
            given["delay"] = np.clip(given.get("delay", 0.0) + simulator.delay, 0.0, LONGEST_DELAY)
            given["delay"] *= self.delay_share
            given["lag"] = given.get("lag", 0.0) + simulator.lag
        for name in given.keys() & self._of.keys():
            self._of[name][indices, 0] = given[name]
        if self._reshapes:
            named = (dict(zip(self._names, row, strict=True)) for row in values.tolist())
            has_terrain = bool(set(TERRAIN) & set(self._names))
            seeds = self._rng.integers(2**31, size=len(values)) if has_terrain else 0 * indices
            bodies = map(simulator.body_with, named, seeds.tolist())
            changes = list(zip(indices.tolist(), bodies, strict=True))
            self.bodies.reshape(changes)
            if has_terrain:
                self._grounds.update((index, body.parameters.ground) for index, body in changes)

    def place(self, indices: Indices, rows: Array, objects: Array | None = None) -> None:
        """Start some robots anew. Their first command stands for all before it."""
        self.objects, self.wrench = self.objects.copy(), self.wrench.copy()
        self.objects[indices] = self._described if objects is None else objects
        self.wrench[indices] = 0.0
        self.rows = self.rows.copy()  # states that were handed out stay as they are
        self.rows[indices], self._is_fresh[indices] = rows, True
        shape = (2, len(indices), self._joints)
        self._hum[indices], self._offset[indices] = self._rng.standard_normal(shape)

    def recall(self, rows: Array, commands: Array) -> None:
        """After placing all robots: the earlier ticks of each, oldest first along axis 1."""
        for tick in range(rows.shape[1]):
            self._acting(rows[:, tick], commands[:, tick])

    def step(
        self, commands: Array, efforts: Array | float = 0.0, push: Array | None = None
    ) -> None:
        """Advance one tick. ``efforts`` act on the joints, and ``push`` on a floating base."""
        acting, groundings = self._acting(self.rows, commands), self._simulator.groundings
        outside = efforts + self._motor_noise()
        histories = [np.asarray(each) for each in (self._past, self._commands) if groundings]
        for grounding in groundings:
            outside = outside + grounding.effort(*histories)
        if self.objects.size:
            rows = np.hstack([self.rows, self.objects.reshape(len(acting), -1), self.wrench])
            after = self.bodies.step(rows, acting, outside, push)
            self.rows, objects, self.wrench = np.hsplit(after, [2 * self._joints, -6])
            self.objects = objects.reshape(self.objects.shape)
        else:
            after = self.bodies.step(self._lifted(self.rows, 1.0), acting, outside, push)
            self.rows = self._lifted(after, -1.0)
        for grounding in groundings:
            self.rows = self.memory.put(
                grounding.nudged(histories[0], histories[1], np.asarray(self.rows))
            )

    def state(self) -> State:
        """The true states."""
        return to_state(self.rows, self._joints)

    def measure(self) -> State:
        """The states as the encoders report them."""
        state, of = self.state(), self._of
        if not set(NOISES[1:]) & set(self._names):
            return state
        first, second = self.memory.normal(self._rng, (2, *state.position.shape))
        error = of["position_noise"] * first + of["encoder_offset"] * self._offset
        velocity = state.velocity + of["velocity_noise"] * second
        return State(state.position + error, velocity, state.base)

    def close(self) -> None:
        """Release the simulators."""
        self.bodies.close()

    def _lifted(self, rows: Array, sign: float) -> Array:
        """With the ground's height added to each base's, or taken off it."""
        if not self._grounds:
            return rows
        rows, x, heights = rows.copy(), 2 * self._joints, np.zeros(len(rows))
        places = rows[:, x : x + 2].tolist()
        for index, ground in self._grounds.items():
            if ground:
                heights[index] = ground.height(*places[index])
        rows[:, x + 2] += sign * heights
        return rows

    def _acting(self, rows: Array, commands: Array) -> Array:
        """Record a tick, and give what the motors follow on each physics step of it."""
        fresh, count = np.flatnonzero(self._is_fresh), self.bodies.substeps
        commands, self._is_fresh[:] = self.memory.put(commands), False
        if self._is_late or self._past is not None:
            _record(self._commands, commands, fresh)
        if self._past is not None:
            _record(self._past, rows, fresh)
        if not self._is_late:
            return np.repeat(commands[:, None], count, axis=1)
        step, lag = self._robot.period / count, self._of["lag"]
        steps_late = np.rint(self._of["delay"] / step).astype(int)
        ages = (steps_late - np.arange(count) + count - 1) // count
        acting: Array = self._commands[self.everyone[:, None], ages]
        if self._has_lag:
            self._motor[fresh] = commands[fresh]
            share = -np.expm1(-step / np.maximum(lag, 1e-9))
            for arrived in acting.swapaxes(0, 1):
                behind = self._motor - arrived
                self._motor -= share * behind
                arrived += behind * (share * lag / step)
        return acting

    def _motor_noise(self) -> Array:
        if "motor_noise" not in self._names:
            nothing: Array = np.zeros_like(self._hum)
            return nothing
        kept = math.exp(-self._robot.period / _NOISE_MEMORY)
        fresh = self.memory.normal(self._rng, self._hum.shape)
        self._hum = kept * self._hum + math.sqrt(1 - kept**2) * fresh
        noise: Array = self._of["motor_noise"] * self._simulator.strength * self._hum
        return noise


def _record(history: Array, newest: Array, fresh: Indices) -> None:
    """For the robots that have just started, the newest tick stands for all."""
    history[:, 1:] = history[:, :-1]
    history[:, 0] = newest
    if len(fresh):
        history[fresh] = newest[fresh, None]
