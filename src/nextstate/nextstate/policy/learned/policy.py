"""A policy that was trained elsewhere, run as its robot file describes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.policy.learned.entry_points import load_entry_point
from nextstate.policy.learned.goals import Goal, insertion_points
from nextstate.policy.learned.interface import Actions, Observations
from nextstate.policy.learned.motion import MotionClip, holds_motion
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.policy.learned.senses import Senses
from nextstate.policy.learned.source_spec import SourceSpec, read_source
from nextstate.policy.learned.tool_actions import ToolActions
from nextstate.robot.robot import Robot

_SETTLING = 0.5  # s for which the tool rests at an insertion's start


class LearnedPolicy:
    """From a state and a goal to a command. ``last_action`` is its own latest output."""

    def __init__(self, robot: Robot, network: Callable[[Array], Array] | None = None) -> None:
        self._robot, self.actions = robot, Actions(robot)
        self._decimation, tool = robot.spec.policy.decimation, robot.spec.policy.action.tool
        self._tool = ToolActions(robot, tool, self._decimation) if tool else None
        self.senses = Senses.described(robot)  # its runner keeps them up to date
        self._network = network = network or _load(robot)
        self.motion = MotionClip(network) if holds_motion(network) else None
        self.observations = Observations(robot, self.actions, self.motion)
        self._check_sizes(robot)
        self.source: SourceSpec | None = None  # the simulator that it was trained in, if it says
        if isinstance(network, OnnxPolicy):
            self.source = read_source(network.metadata, robot, network.path)
        self.reset()

    def reset(self) -> None:
        """Forget everything, as at the start of an episode."""
        self.last_action: Array = np.zeros(self.actions.size)
        self._ticks = 0
        self._is_approaching, self._arrival = self._robot.spec.task.insertion is not None, 0.0
        self.observations.reset()
        if reset := getattr(self._network, "reset", None):
            reset()

    def act(self, state: State, goal: Goal) -> Array:
        """The command for the coming tick, shape (J,)."""
        tool = self._tool
        if tool and self._ticks == 0:
            tool.restart(state)
        if self._ticks % self._decimation == 0:
            self._decide(state, goal)
        self._ticks += 1
        if tool:
            return tool.command(state, self.senses.wrench)
        return self.actions.command(self.last_action)

    def peek(self, state: State, goal: Goal) -> Array | None:
        """What ``act`` would give, with nothing remembered. None if the policy cannot tell."""
        network = self._network
        if self.motion or not isinstance(network, OnnxPolicy):  # a user's code may keep anything
            return None
        observation = self.observations.fork().observe(state, goal, self.last_action)
        output = network.fork()(observation)
        return self.actions.command(self.actions.clipped(output))

    def _decide(self, state: State, goal: Goal) -> None:
        tool, senses = self._tool, self.senses
        if tool and (insertion := self._robot.spec.task.insertion):
            start, end = insertion_points(self._robot, insertion, senses.objects)
            if self._ticks == 0:  # a tracked pose never stands still
                self._start = start
            if self._is_approaching and not tool.approach(self._start, insertion.approach_speed):
                self._arrival = float(goal.time)
            # The policy's clock starts when it takes over, as in training.
            goal = replace(goal, time=goal.time - self._arrival - _SETTLING, point=end)
            if self._is_approaching and goal.time < -1e-9:
                return
            self._is_approaching = False
        observation = self.observations.observe(state, goal, self.last_action, senses=senses)
        self.last_action = self.actions.clipped(np.asarray(self._network(observation), dtype=float))
        if tool:
            tool.aim(self.actions.scaled(self.last_action), state, senses)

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
        if shape != (self.actions.size,) and self._tool:
            raise InputError(
                f"{robot.path}: policy.action.tool: the policy gives shape {shape}, and moves "
                f"and pushes name {self.actions.size} axes"
            )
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
