"""The task for a batch of robots: episodes, goals, observations and rewards."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nextstate.core.arrays import Array, Mask
from nextstate.policy.learned.goals import Goal, draw_goal, insertion_points
from nextstate.policy.learned.interface import Actions, Observations
from nextstate.policy.learned.senses import Senses
from nextstate.policy.learned.tool_actions import ToolActions
from nextstate.rl.layout import hole_error, joints_at, placed_objects
from nextstate.rl.ranges import Box
from nextstate.rl.rewards import Reward, Tick
from nextstate.rl.settings import StartSettings
from nextstate.rl.simulation.fleet import Fleet, Indices
from nextstate.rl.simulation.rows import to_rows
from nextstate.rl.simulation.simulator import Simulator

_BLOWN_UP = 1e4  # rad, rad/s, m or m/s


def _unchanged(action: Array) -> Array:
    return action


@dataclass(frozen=True)
class Finished:
    """An episode that has ended."""

    robot: int
    reward: float  # summed
    fell: bool
    values: Array  # its randomised parameters


class World:
    """A robot whose episode ends starts the next at once, and is marked in ``restarted``.

    States, actions and ``kept_observation`` stay in the fleet's memory. Episodes are counted and
    drawn on the host, which reads each robot's reward and whether it fell.
    """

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
        self._decimation, tool = robot.spec.policy.decimation, robot.spec.policy.action.tool
        self._tool = ToolActions(robot, tool, self._decimation, size) if tool else None
        self._period = self._decimation * robot.period  # s; a tick is one action here
        self.length = max(round(robot.spec.task.duration / self._period), 1)  # ticks
        self._hold = max(round(robot.spec.task.hold_time / self._period), 1)
        self._is_tracked = np.array([[bool(each.topic)] for each in robot.solid_objects])
        self._errors = np.zeros((size, len(robot.solid_objects), 3))  # m, true less believed
        # Methods may replace these four.
        self.draw: Callable[[int], Array] = lambda count: box.draw(self.rng, count)
        self.transform: Callable[[Array], Array] = _unchanged
        self.efforts: Array | float = 0.0  # N m on the joints
        self.push: Array | None = None  # N on a floating base
        self.finished: list[Finished] = []  # on the last step
        self.fell: Mask = np.zeros(size, dtype=bool)
        self._ticks, self._limits = np.zeros((2, size), dtype=int)
        self._returns = np.zeros(size)
        self._put = put = self.fleet.memory.put
        self._velocity, self._point = put(np.zeros((2, size, 3)))
        self._last_action: Array = put(np.zeros((size, self.actions.size)))
        self._acceleration: Array = put(np.zeros((size, len(robot.joints))))

    @property
    def observation(self) -> Array:
        """Shape (N, O), on the host."""
        return np.asarray(self.kept_observation)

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
        if self.transform is not _unchanged:
            action = self.transform(np.array(action, dtype=float))
        action = self.actions.clipped(self._put(action).astype(float))
        before, goal = fleet.state(), self._goal()
        command, force, fell = self._carry_out(action)
        after, last = fleet.state(), (self._last_action, command, self._acceleration)
        if after.base is not None:
            fell |= robot.scene.has_fallen(after.base)
        if insertion := robot.spec.task.insertion:  # what counts is where the hole really is
            goal = replace(goal, point=insertion_points(robot, insertion, fleet.objects)[1])
        tick = Tick(robot, before, after, goal, action, *last, fell, fleet.objects, force)
        reward, self.fell = np.asarray(self._reward(tick)), np.asarray(fell)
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

    def _carry_out(self, action: Array) -> tuple[Array, Array, Mask]:
        """Run an action's ticks. Gives the last command, the most force, and which blew up."""
        fleet, tool, force = self.fleet, self._tool, np.zeros(self.size)
        if tool:
            tool.aim(self.actions.scaled(action), self._measured, self._senses)
        blown: Mask = self._put(np.zeros(self.size, dtype=bool))
        for _ in range(self._decimation):
            rows, objects = fleet.rows, fleet.objects
            command = (
                tool.command(fleet.measure(), fleet.wrench)
                if tool
                else self.actions.command(action)
            )
            fleet.step(command, self.efforts, self.push)
            blown |= ~(np.abs(fleet.rows).max(axis=1) < _BLOWN_UP)
            fleet.rows = np.where(blown[:, None], rows, fleet.rows)
            if objects.size:
                fleet.objects[blown], fleet.wrench[blown] = objects[blown], 0.0
                force = np.maximum(force, np.linalg.norm(fleet.wrench[:, :3], axis=1))
        return command, force, blown

    def _restart(self, indices: Indices) -> None:
        values = self.draw(len(indices))
        self.fleet.configure(indices, values)
        objects = np.array([self._lay_out(*each) for each in zip(indices, values, strict=True)])
        believed = self._believed(objects, self._errors[indices])
        self.fleet.place(indices, np.array([self._first_row(each) for each in believed]), objects)
        if self._tool:
            self._tool.restart(self.fleet.state(), indices.tolist())
        self._limits[indices] = self.length
        for each in (self._ticks, self._returns, self._last_action, self._acceleration):
            each[indices] = 0

    def _lay_out(self, index: int, values: Array) -> Array:
        """The objects' true poses for a robot's new episode."""
        robot = self.robot
        if not robot.solid_objects:
            return np.zeros((0, 7))
        if insertion := robot.spec.task.insertion:
            self._errors[index] = hole_error(robot, insertion, self.rng)
        poses = placed_objects(robot, dict(zip(self.box.names, values, strict=True)))
        poses[:, :3] += self._errors[index]
        return poses

    def _believed(self, objects: Array, errors: Array) -> Array:
        """As in a measurement: an object without a topic is taken to be where the file says."""
        seen = np.zeros((*objects.shape[:-1], 8))
        if objects.size:
            seen[..., :7] = np.where(self._is_tracked, objects, self.robot.object_poses)
            seen[..., :3] -= self._is_tracked * errors
        return seen

    def _first_row(self, objects: Array) -> Array:
        robot, start, rng, joints = self.robot, self._start, self.rng, len(self.robot.joints)
        share = rng.uniform() ** 2
        centre, reach = robot.home, robot.spec.task.start_noise
        if insertion := robot.spec.task.insertion:  # the approach has taken that noise out
            centre, reach = joints_at(robot, insertion_points(robot, insertion, objects)[0]), 0.0
        reach += share * start.position
        pose = np.clip(centre + reach * rng.uniform(-1, 1, joints), robot.lower, robot.upper)
        row = to_rows(robot.at_rest(pose))
        row[joints : 2 * joints] = share * start.velocity * rng.uniform(-1, 1, joints)
        if robot.has_free_base:
            moves = share * start.base_velocity * rng.uniform(-1, 1, 6)
            row[-6:] = moves * ([1, 0, 1, 0, 1, 0] if robot.scene.planar else 1)
            row[-6] += share * start.forward
        return row

    def _goal(self) -> Goal:
        return Goal(self._put(self._ticks * self._period), self._velocity, self._point)

    def _observe(self) -> None:
        fleet, task = self.fleet, self.robot.spec.task
        self._measured = fleet.measure()
        self._senses = Senses(self._believed(fleet.objects, self._errors), fleet.wrench)
        if task.insertion:
            self._point = insertion_points(self.robot, task.insertion, self._senses.objects)[1]
        elif task.kind != "run":
            due = np.flatnonzero(self._ticks % self._hold == 0)
            if goals := [draw_goal(self.robot, self.rng) for _ in due]:
                self._velocity[due] = [goal.velocity for goal in goals]
                self._point[due] = [goal.point for goal in goals]
        self.kept_observation: Array = self.observations.observe(
            self._measured, self._goal(), self._last_action, self.restarted, self._senses
        )
