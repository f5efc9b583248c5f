"""A legged robot's further policies, and the cross-fade from one to another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import Gains, State
from nextstate.policy.learned.goals import Goal, velocity_range
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.robot.drives import file_gains
from nextstate.robot.robot import Robot, load_robot

OWN = "default"  # the name of the robot file's own policy
_FADE_TIME = 0.3  # s


@dataclass
class _Entry:
    """A policy with the robot file that it was imported as."""

    policy: LearnedPolicy
    robot: Robot
    order: list[int]  # of its joints among ours
    gains: Gains | None  # in our order, unless they are ours
    started: float = 0.0  # s on the task's clock


class Repertoire:
    """Acts as the selected policy does. During a switch both run, and their torques are blended."""

    def __init__(self, robot: Robot, own: LearnedPolicy) -> None:
        self._robot = robot
        self._entries = {OWN: _Entry(own, robot, list(range(len(robot.joints))), None)}
        for name, path in robot.spec.policies.items():
            try:
                self._entries[name] = _load(robot, robot.path.parent / Path(path).expanduser())
            except InputError as error:
                raise InputError(f"{robot.path}: policies.{name}: {error}") from error
        self.selected = OWN
        self._shares = {OWN: 1.0}  # of those that are running

    @property
    def names(self) -> list[str]:
        """Of all its policies."""
        return list(self._entries)

    @property
    def velocity_range(self) -> Array:
        """The selected policy's."""
        return velocity_range(self._entries[self.selected].robot)

    @property
    def changes_gains(self) -> bool:
        """Whether a policy with other gains than the robot file's has a part in the next action."""
        return any(self._entries[name].gains for name in (self.selected, *self._shares))

    @property
    def gains(self) -> Gains | None:
        """Those of the last action, unless they are the robot file's."""
        if not self.changes_gains:
            return None
        own = file_gains(self._robot)
        parts = [(share, self._entries[name].gains or own) for name, share in self._shares.items()]
        stiffness = np.sum([share * gains.stiffness for share, gains in parts], axis=0)
        return Gains(stiffness, np.sum([share * gains.damping for share, gains in parts], axis=0))

    def select(self, name: str) -> None:
        """By name, or with an empty one the next in turn."""
        names = self.names
        if name and name not in names:
            raise InputError(f"policy: got '{name}'. Accepted: {', '.join(names)}")
        self.selected = name or names[(names.index(self.selected) + 1) % len(names)]

    def start(self) -> None:
        """The robot's own policy has it from now, since nobody expects a somersault on arming."""
        self.selected, self._shares = OWN, {OWN: 1.0}
        self._wake(OWN, 0.0)

    def act(self, state: State, goal: Goal) -> Array:
        """The command that gives the blended torque in this state, under the file's servo."""
        self._fade(float(goal.time))
        return cast(Array, self._blend(state, goal, LearnedPolicy.act))

    def peek(self, state: State, goal: Goal) -> Array | None:
        """Nearly what ``act`` would give, with nothing remembered. None if a policy cannot tell."""
        return self._blend(state, goal, LearnedPolicy.peek)

    def _fade(self, time: float) -> None:
        if self.selected not in self._shares:
            self._wake(self.selected, time)
        before = self._shares.get(self.selected, 0.0)
        share = before + self._robot.period / _FADE_TIME
        if share >= 1.0:
            self._shares = {self.selected: 1.0}
            return
        kept = (1 - share) / (1 - before)
        self._shares = {name: kept * each for name, each in self._shares.items()}
        self._shares[self.selected] = share

    def _wake(self, name: str, time: float) -> None:
        self._entries[name].policy.reset()
        self._entries[name].started = time

    def _blend(
        self, state: State, goal: Goal, ask: Callable[[LearnedPolicy, State, Goal], Array | None]
    ) -> Array | None:
        torque = np.zeros_like(state.position)
        for name, share in self._shares.items():
            entry = self._entries[name]
            theirs = State(state.position[entry.order], state.velocity[entry.order], state.base)
            velocity = np.clip(goal.velocity, *velocity_range(entry.robot))
            asked = replace(goal, time=goal.time - entry.started, velocity=velocity)
            if (command := ask(entry.policy, theirs, asked)) is None:
                return None
            torque[entry.order] += share * entry.robot.servo.effort(command, theirs)
        return self._robot.servo.command(torque, state)


def _load(robot: Robot, path: Path) -> _Entry:
    if path.suffix == ".onnx":  # trained as the robot's own policy was
        policy = LearnedPolicy(robot, OnnxPolicy(path))
        return _Entry(policy, robot, list(range(len(robot.joints))), None)
    other = load_robot(path)
    for field, ours, theirs in (
        ("joints", sorted(robot.joints), sorted(other.joints)),
        ("rate", robot.spec.rate, other.spec.rate),
        ("command.kind", robot.spec.command.kind, other.spec.command.kind),
        ("floating_base", True, other.has_free_base),
    ):
        if ours != theirs:
            raise InputError(f"{other.path}: {field}: got {theirs}. Accepted: {ours}, as here")
    places = [other.joints.index(name) for name in robot.joints]
    gains = Gains(other.servo.stiffness[places], other.servo.damping[places])
    own = file_gains(robot)
    is_same = np.allclose([gains.stiffness, gains.damping], [own.stiffness, own.damping], 1e-3)
    if not (is_same or robot.takes_gains):
        raise InputError(
            f"{other.path} has other gains, which this robot's commands cannot carry. Accepted: "
            "the same gains, or command.interface: impedance"
        )
    order = [robot.joints.index(name) for name in other.joints]
    return _Entry(LearnedPolicy(other), other, order, None if is_same else gains)
