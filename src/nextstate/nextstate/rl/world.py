"""The task for a batch of robots: episodes, goals, observations and rewards."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array, Mask
from nextstate.policy.learned.goals import Goal, draw_goal
from nextstate.policy.learned.interface import Actions, Observations
from nextstate.rl.ranges import Box
from nextstate.rl.rewards import Reward, Tick
from nextstate.rl.settings import StartSettings
from nextstate.rl.simulation.fleet import Fleet, Indices
from nextstate.rl.simulation.rows import to_rows
from nextstate.rl.simulation.simulator import Simulator

_BLOWN_UP = 1e4  # rad, rad/s, m or m/s


@dataclass(frozen=True)
class Finished:
    """An episode that has ended."""

    robot: int
    reward: float  # summed
    fell: bool
    values: Array  # its randomised parameters


class World:
    """A robot whose episode ends starts the next at once, and is marked in ``restarted``."""

    def __init__(
        self,
        simulator: Simulator,
        box: Box,
        reward: Reward,
        start: StartSettings,
        size: int,
        seed: int,
    ) -> None:
        self.robot = robot = simulator.robot
        self.box, self.size, self._reward, self._start = box, size, reward, start
        self.rng = np.random.default_rng([seed, 0x3D])
        self.actions = Actions(robot)
        self.observations = Observations(robot, self.actions)
        self.fleet = Fleet(simulator, box.names, size, seed)
        self.length = max(round(robot.spec.task.duration / robot.period), 1)  # ticks
        self._hold = max(round(robot.spec.task.hold_time / robot.period), 1)
        # Methods may replace these four.
        self.draw: Callable[[int], Array] = lambda count: box.draw(self.rng, count)
        self.transform: Callable[[Array], Array] = lambda action: action
        self.efforts: Array | float = 0.0  # N m on the joints
        self.push: Array | None = None  # N on a floating base
        self.finished: list[Finished] = []  # on the last step
        self.fell: Mask = np.zeros(size, dtype=bool)
        self._ticks, self._limits = np.zeros((2, size), dtype=int)
        self._returns = np.zeros(size)
        self._velocity, self._point = np.zeros((2, size, 3))
        self._last_action: Array = np.zeros((size, self.actions.size))
        self._acceleration: Array = np.zeros((size, len(robot.joints)))

    def reset(self, staggered: bool = False) -> None:
        """Start all episodes. Staggering cuts the first ones short, so that they end apart."""
        self.restarted: Mask = np.ones(self.size, dtype=bool)
        self._restart(self.fleet.everyone)
        if staggered:
            self._limits[:] = self.rng.integers(1, self.length + 1, self.size)
        self._observe()

    def step(self, action: Array) -> Array:
        """Advance one tick, and give the rewards."""
        robot, fleet = self.robot, self.fleet
        action = self.actions.clipped(self.transform(np.array(action, dtype=float)))
        command, before, rows = self.actions.command(action), fleet.state(), fleet.rows
        fleet.step(command, self.efforts, self.push)
        self.fell = ~(np.abs(fleet.rows).max(axis=1) < _BLOWN_UP)
        fleet.rows[self.fell] = rows[self.fell]
        after, last = fleet.state(), (self._last_action, command, self._acceleration)
        if after.base is not None:
            self.fell |= robot.scene.has_fallen(after.base)
        tick = Tick(robot, before, after, self._goal(), action, *last, self.fell)
        reward = self._reward(tick)
        self._last_action, self._acceleration = action, tick.acceleration
        self._returns += reward
        self._ticks += 1
        self.restarted = self.fell | (self._ticks >= self._limits)
        ended = np.flatnonzero(self.restarted)
        self.finished = [
            Finished(int(i), float(self._returns[i]), bool(self.fell[i]), fleet.values[i].copy())
            for i in ended
            if self.fell[i] or self._ticks[i] == self.length
        ]
        if len(ended):
            self._restart(ended)
        self._observe()
        return reward

    def close(self) -> None:
        """Release the simulators."""
        self.fleet.close()

    def _restart(self, indices: Indices) -> None:
        self.fleet.configure(indices, self.draw(len(indices)))
        self.fleet.place(indices, np.array([self._first_row() for _ in indices]))
        self._limits[indices] = self.length
        for each in (self._ticks, self._returns, self._last_action, self._acceleration):
            each[indices] = 0

    def _first_row(self) -> Array:
        robot, start, rng, joints = self.robot, self._start, self.rng, len(self.robot.joints)
        share = rng.uniform() ** 2
        reach = robot.spec.task.start_noise + share * start.position
        pose = np.clip(robot.home + reach * rng.uniform(-1, 1, joints), robot.lower, robot.upper)
        row = to_rows(robot.at_rest(pose))
        row[joints : 2 * joints] = share * start.velocity * rng.uniform(-1, 1, joints)
        if robot.has_free_base:
            moves = share * start.base_velocity * rng.uniform(-1, 1, 6)
            row[-6:] = moves * ([1, 0, 1, 0, 1, 0] if robot.scene.planar else 1)
            row[-6] += share * start.forward
        return row

    def _goal(self) -> Goal:
        return Goal(self._ticks * self.robot.period, self._velocity, self._point)

    def _observe(self) -> None:
        if self.robot.spec.task.kind != "run":
            for index in np.flatnonzero(self._ticks % self._hold == 0):
                goal = draw_goal(self.robot, self.rng)
                self._velocity[index], self._point[index] = goal.velocity, goal.point
        self.observation: Array = self.observations.observe(
            self.fleet.measure(), self._goal(), self._last_action, self.restarted
        )
