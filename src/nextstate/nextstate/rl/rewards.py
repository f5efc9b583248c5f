"""The reward that training maximises."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array, Mask
from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.policy.learned.entry_points import load_entry_point
from nextstate.policy.learned.goals import Goal, task_reward
from nextstate.rl.settings import RewardSettings
from nextstate.robot.robot import Robot

_CLEARANCE = 0.15  # of the base's height; a foot that is lifted so far no longer drags
_FASTEST = 0.7  # of a speed limit, which leaves room for a lighter or later robot
_WORST_FORCE = 3.0  # an impact costs no more, or it would teach the policy never to touch


@dataclass(frozen=True)
class Tick:
    """One action of N robots, which is what a user's reward function is given."""

    robot: Robot
    before: State  # arrays of shape (N, J)
    after: State
    goal: Goal
    action: Array  # the policy's own, before scaling
    last_action: Array
    command: Array
    last_acceleration: Array  # of the joints, over the tick before
    fell: Mask  # shape (N,)
    objects: Array | None = None  # the true poses of an arm's scene, shape (N, objects, 7)
    force: Array | float = 0.0  # N on the tool, on the tick that had most

    @property
    def period(self) -> float:
        """From one action to the next, in s."""
        return self.robot.period * self.robot.spec.policy.decimation

    @property
    def acceleration(self) -> Array:
        """Of the joints, over this tick."""
        return (self.after.velocity - self.before.velocity) / self.period

    @cached_property
    def feet(self) -> tuple[Array, Array]:
        """The m that each foot went along the ground, and by which it is lifted: (N, feet)."""
        from nextstate.rl.feet import feet_of  # an arm needs no MuJoCo

        return feet_of(self.robot).motion(self.before, self.after)


class Reward:
    """From a ``Tick`` to shape (N,)."""

    def __init__(self, settings: RewardSettings, source: Path) -> None:
        self._settings, self._field = settings, f"{source}: reward.function"
        self._function, self._source = None, source
        self.additions: list[Callable[[Tick], Array]] = []  # of methods
        if settings.function is not None:
            try:
                self._function = load_entry_point(settings.function, source.parent)
            except InputError as error:
                raise InputError(f"{self._field}: {error}") from error

    def __call__(self, tick: Tick) -> Array:
        weights, robot, after = self._settings, tick.robot, tick.after
        reward: Array = self._earned(tick) - weights.fall * tick.fell.astype(float)
        for addition in self.additions:
            reward += addition(tick)
        if weights.action_rate:
            reward -= weights.action_rate * ((tick.action - tick.last_action) ** 2).sum(-1)
        if weights.jerk:
            jerk = (tick.acceleration - tick.last_acceleration) / tick.period
            reward -= weights.jerk * (jerk**2).sum(-1)
        if weights.energy:
            servo, command = robot.servo, tick.command
            effort = np.abs(command if servo.is_identity else servo.effort(command, tick.before))
            moved = np.abs(after.position - tick.before.position)
            reward -= weights.energy * (np.minimum(effort, robot.max_effort) * moved).sum(-1)
        if weights.limits:
            margin = np.nan_to_num(0.1 * (robot.upper - robot.lower), posinf=0.0)
            braking = 0.0 if robot.has_free_base else robot.spec.safety.braking_time
            rest = after.position + braking * after.velocity  # what the monitor goes by
            room = np.minimum(rest - robot.lower, robot.upper - rest)
            reward -= weights.limits * np.maximum(margin - room, 0.0).sum(-1)
        if weights.overspeed:
            beyond = np.abs(after.velocity) / robot.max_velocity - _FASTEST
            reward -= weights.overspeed * np.maximum(beyond, 0.0).sum(-1)
        if weights.pose:
            reward -= weights.pose * ((after.position - robot.home) ** 2).sum(-1)
        if weights.wobble or weights.bounce or weights.drag:
            reward -= self._gait_cost(tick)
        if weights.tilt:
            reward -= weights.tilt * 4 * (after.floating_base.orientation[:, :2] ** 2).sum(-1)
        if weights.speed or weights.top_speed:
            run = after.floating_base.position[:, 0] - tick.before.floating_base.position[:, 0]
            beyond = np.maximum(run / robot.period - (weights.top_speed or np.inf), 0.0)
            reward += weights.speed * (run / robot.period - beyond) - beyond
        return reward

    def _gait_cost(self, tick: Tick) -> Array:
        weights, base = self._settings, tick.after.base
        if base is None:
            name = next(n for n in ("wobble", "bounce", "drag") if getattr(weights, n))
            raise InputError(f"{self._source}: reward.{name}: needs a robot with a floating base")
        cost: Array = (weights.wobble or 0.0) * (base.angular_velocity[:, :2] ** 2).sum(-1)
        cost += (weights.bounce or 0.0) * base.velocity[:, 2] ** 2
        if weights.drag:
            way, height = tick.feet
            low = np.clip(1 - height / (_CLEARANCE * tick.robot.scene.height), 0.0, 1.0)
            cost += weights.drag * (low * way).sum(-1) / tick.period
        return cost

    def _earned(self, tick: Tick) -> Array:
        if self._function is None:
            earned = task_reward(tick.robot, tick.before, tick.action, tick.after, tick.goal)
            if insertion := tick.robot.spec.task.insertion:
                earned = earned - np.clip(tick.force / insertion.max_force - 1, 0.0, _WORST_FORCE)
            return earned
        try:
            reward = np.array(self._function(tick), dtype=float)
        except Exception as error:  # a user's code can raise anything
            raise InputError(f"{self._field}: {type(error).__name__}: {error}") from error
        if reward.shape != tick.fell.shape or not np.isfinite(reward).all():
            found = "a value that is not finite" if reward.shape == tick.fell.shape else None
            raise InputError(
                f"{self._field}: it gave {found or f'shape {reward.shape}'}. Accepted: a finite "
                f"number for each robot, shape {tick.fell.shape}"
            )
        return reward
