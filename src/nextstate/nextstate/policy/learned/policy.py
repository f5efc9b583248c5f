"""A policy that was trained elsewhere, run as its robot file describes."""

from collections.abc import Callable

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.policy.learned.entry_points import load_entry_point
from nextstate.policy.learned.goals import Goal
from nextstate.policy.learned.interface import Actions, Observations
from nextstate.policy.learned.motion import MotionClip, holds_motion
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.robot.robot import Robot


class LearnedPolicy:
    """From a state and a goal to a command. ``last_action`` is its own latest output."""

    def __init__(self, robot: Robot, network: Callable[[Array], Array] | None = None) -> None:
        self.actions = Actions(robot)
        self._network = network = network or _load(robot)
        self.motion = MotionClip(network) if holds_motion(network) else None
        self.observations = Observations(robot, self.actions, self.motion)
        self._check_sizes(robot)
        self.reset()

    def reset(self) -> None:
        """Forget everything, as at the start of an episode."""
        self.last_action: Array = np.zeros(self.actions.size)
        self.observations.reset()
        if reset := getattr(self._network, "reset", None):
            reset()

    def act(self, state: State, goal: Goal) -> Array:
        """The command for the coming tick, shape (J,)."""
        observation = self.observations.observe(state, goal, self.last_action)
        self.last_action = self.actions.clipped(np.asarray(self._network(observation), dtype=float))
        return self.actions.command(self.last_action)

    def peek(self, state: State, goal: Goal) -> Array | None:
        """What ``act`` would give, with nothing remembered. None if the policy cannot tell."""
        network = self._network
        if self.motion or not isinstance(network, OnnxPolicy):  # a user's code may keep anything
            return None
        observation = self.observations.fork().observe(state, goal, self.last_action)
        output = network.fork()(observation)
        return self.actions.command(self.actions.clipped(output))

    def _check_sizes(self, robot: Robot) -> None:
        size, network = self.observations.size, self._network
        if isinstance(network, OnnxPolicy) and network.input_size != size:
            raise InputError(
                f"{robot.path}: policy.observations: the network takes {network.input_size} "
                f"values, and the terms give {size}: {self.observations.describe() or 'none'}"
            )
        try:
            shape = np.shape(network(np.zeros(size)))
        except Exception as error:  # a user's policy can raise anything
            raise InputError(f"{robot.path}: policy: fails on {size} zeros: {error}") from error
        if shape != (self.actions.size,):
            raise InputError(
                f"{robot.path}: policy.action: the policy gives shape {shape}, and drives "
                f"{self.actions.size} joints. Name those that it drives in action.joints"
            )


def _load(robot: Robot) -> Callable[[Array], Array]:
    policy, folder = robot.spec.policy, robot.path.parent
    if policy.kind == "onnx":
        path = folder / (policy.file or "")
        if not path.is_file():
            raise InputError(f"{robot.path}: policy.file: {path} is not a file")
        return OnnxPolicy(path)
    try:
        network: Callable[[Array], Array] = load_entry_point(policy.entry_point or "", folder)()
    except Exception as error:  # a user's code can raise anything
        raise InputError(f"{robot.path}: policy.entry_point: {error}") from error
    return network
