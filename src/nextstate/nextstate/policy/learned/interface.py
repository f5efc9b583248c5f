"""What lies between a robot and a learned policy: its observation, and the meaning of its action.

Training uses the same two classes on batches, so an export sees what it was trained on.
"""

import copy
import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nextstate.core.arrays import Array, Mask
from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.policy.learned.entry_points import load_entry_point
from nextstate.policy.learned.goals import Goal
from nextstate.policy.learned.motion import MotionClip
from nextstate.policy.learned.senses import Senses, object_index
from nextstate.policy.learned.terms import TERMS, Term, View
from nextstate.robot.robot import Robot
from nextstate.robot.spec.policy import Numbers, TermSpec


class Actions:
    """From a policy's output to a command in the robot file's order, or to values for the tool."""

    def __init__(self, robot: Robot) -> None:
        _check_tool_and_task(robot)
        policy, spec = robot.spec.policy, robot.spec.policy.action
        self.joints = names = tuple(policy.joints or robot.joints)
        self.order = _indices(robot, names, robot.joints, "joints")  # of the policy's joints
        self.default_pose = robot.home[self.order]
        if policy.default_pose is not None:
            self.default_pose = _each(robot, policy.default_pose, len(names), "default_pose")
        driven = _indices(robot, spec.joints or names, names, "action.joints")
        self.size = len(spec.tool.moves + spec.tool.pushes) if spec.tool else len(driven)
        self._driven = self.order[driven]
        self._drives_all_in_order = self._driven.tolist() == list(range(len(robot.joints)))
        self._idle = np.zeros(len(robot.joints))  # the command of joints that it does not drive
        if robot.spec.command.kind == "position":
            self._idle[:] = robot.home
            self._idle[self.order] = self.default_pose
        self._scale = _each(robot, spec.scale, self.size, "action.scale")
        self._offset = np.zeros(self.size) if spec.tool else self._idle[self._driven]
        if spec.offset is not None:
            self._offset = _each(robot, spec.offset, self.size, "action.offset")
        self._clip, self._bounds = spec.clip, None
        if spec.command_clip is not None:
            ends = zip(*spec.command_clip, strict=True)
            self._bounds = [_each(robot, list(e), self.size, "action.command_clip") for e in ends]

    def clipped(self, action: Array) -> Array:
        """The action as it counts."""
        return (
            np.minimum(np.maximum(action, self._clip[0]), self._clip[1]) if self._clip else action
        )

    def scaled(self, action: Array) -> Array:
        """A clipped action in the units of what it drives."""
        driven: Array = self._offset + self._scale * action
        if self._bounds:
            driven = np.minimum(np.maximum(driven, self._bounds[0]), self._bounds[1])
        return driven

    def command(self, action: Array) -> Array:
        """From a clipped action on joints, of shape (..., size), to shape (..., J)."""
        driven = self.scaled(action)
        if self._drives_all_in_order:
            return driven
        command = np.empty((*action.shape[:-1], len(self._idle)))
        command[:] = self._idle
        command[..., self._driven] = driven
        return command


class Observations:
    """Builds the observation, and keeps each term's history."""

    def __init__(self, robot: Robot, actions: Actions, motion: MotionClip | None = None) -> None:
        self._robot, self._actions, self._motion = robot, actions, motion
        self._specs = robot.spec.policy.observations
        self._terms = [self._find(index) for index in range(len(self._specs))]
        self._blocks = self._stacked_together()
        self._rows = [self._rows_of(spec.history) for spec in self._specs]
        self._scales = [np.array(spec.scale) for spec in self._specs]
        self._histories: dict[int, Array] = {}  # by term, shape (..., history, size)
        self.widths = self._probe()
        self.size = sum(w * len(rows) for w, rows in zip(self.widths, self._rows, strict=True))

    def describe(self) -> str:
        """Each term with its size, for messages."""
        return ", ".join(
            f"{spec.term} {width}" + (f" x {len(rows)}" if spec.history > 1 else "")
            for spec, width, rows in zip(self._specs, self.widths, self._rows, strict=True)
        )

    def reset(self) -> None:
        """Forget the history. The next values fill all of it."""
        self._histories.clear()
        if self._motion:
            self._motion.reset()

    def fork(self) -> "Observations":
        """A copy whose observations leave this one's history alone."""
        other = copy.copy(self)
        other._histories = dict(self._histories)
        return other

    def observe(
        self,
        state: State,
        goal: Goal,
        last_action: Array,
        restarted: Mask | None = None,
        senses: Senses | None = None,
    ) -> Array:
        """Shape (..., size). ``restarted`` marks the robots of a batch whose history is void."""
        view, parts = self._view(state, goal, last_action, senses), []
        for index, (spec, term) in enumerate(zip(self._specs, self._terms, strict=True)):
            values = term(view, **spec.params)
            if spec.scale_first:
                values = values * self._scales[index]
            if spec.clip:
                values = np.minimum(np.maximum(values, spec.clip[0]), spec.clip[1])
            if spec.scale != 1.0 and not spec.scale_first:
                values = values * self._scales[index]
            if spec.history > 1:
                values = self._stack(index, spec, np.asarray(values), restarted)
            parts.append(values)
        batch = last_action.shape[:-1]
        for block in self._blocks:  # from the last, so that the others keep their places
            ticks = np.concatenate(parts[block], axis=-1).take(self._rows[block.start], axis=-2)
            parts[block] = [ticks.reshape(*batch, -1)]
        joined = np.concatenate(parts, axis=-1) if parts else last_action[..., :0]
        return joined.reshape(*batch, -1)

    def _stacked_together(self) -> list[slice]:
        """Each run of terms whose ticks are kept together, the last run first."""
        by_tick, blocks = self._robot.spec.policy.stack == "by_tick", []
        for history, run in itertools.groupby(enumerate(self._specs), lambda each: each[1].history):
            places = [index for index, _ in run]
            if history > 1 and by_tick:
                blocks.append(slice(places[0], places[-1] + 1))
            elif history > 1:
                blocks += [slice(index, index + 1) for index in places]
        return blocks[::-1]

    def _rows_of(self, history: int) -> NDArray[np.intp]:
        """The rows of a history, which is kept oldest first, in the network's order."""
        order = self._robot.spec.policy.history_order
        if order is None or history == 1:
            return np.arange(history)
        if max(order) >= history:
            raise InputError(
                f"{self._robot.path}: policy.history_order: got {max(order)}, and a term has a "
                f"history of {history}. Accepted: 0 for the newest tick, up to {history - 1}"
            )
        return np.array([history - 1 - age for age in order])

    def _view(self, state: State, goal: Goal, last_action: Array, senses: Senses | None) -> View:
        order, pose = self._actions.order, self._actions.default_pose
        position, velocity = state.position.take(order, -1), state.velocity.take(order, -1)
        rest = self._actions.joints, self._motion, senses
        return View(self._robot, state, goal, position, velocity, pose, last_action, *rest)

    def _stack(self, index: int, spec: TermSpec, values: Array, restarted: Mask | None) -> Array:
        newest = values[..., None, :]
        if (older := self._histories.get(index)) is None:
            history = np.repeat(newest, spec.history, axis=-2)
        else:
            history = np.concatenate([older[..., 1:, :], newest], axis=-2)
            if restarted is not None:
                history[restarted] = newest[restarted]
        self._histories[index] = history
        return history

    def _find(self, index: int) -> Term:
        name = self._specs[index].term
        if name in TERMS:
            return TERMS[name]
        if ":" not in name:
            raise InputError(
                f"{self._field(index)}: the term '{name}' is unknown. Accepted: "
                f"{', '.join(TERMS)}, or your own as module:function or file.py:function"
            )
        try:
            return load_entry_point(name, self._robot.path.parent)
        except InputError as error:
            raise InputError(f"{self._field(index)}: {error}") from error

    def _probe(self) -> list[int]:
        """Run each term once, so that none can first fail on a moving robot."""
        goal, widths = Goal(0.0, np.zeros(3), np.zeros(3)), []
        view = self._view(self._robot.at_rest(), goal, np.zeros(self._actions.size), None)
        for index, (spec, term) in enumerate(zip(self._specs, self._terms, strict=True)):
            try:
                values = np.asarray(term(view, **spec.params), dtype=float)
            except Exception as error:  # a user's term can raise anything
                raise InputError(f"{self._field(index)}: {spec.term}: {error}") from error
            if values.ndim != 1:
                raise InputError(
                    f"{self._field(index)}: {spec.term} gave shape {values.shape}. Accepted: a row"
                )
            _each(self._robot, spec.scale, len(values), f"observations[{index}].scale")
            widths.append(len(values))
        return widths

    def _field(self, index: int) -> str:
        return f"{self._robot.path}: policy.observations[{index}]"


def _check_tool_and_task(robot: Robot) -> None:
    policy, insertion = robot.spec.policy, robot.spec.task.insertion
    tool = policy.action.tool
    if robot.has_free_base and (tool or policy.decimation > 1):
        raise InputError(
            f"{robot.path}: policy.{'action.tool' if tool else 'decimation'}: the robot has a "
            "floating base. Accepted: a fixed one"
        )
    if insertion and not tool:
        raise InputError(f"{robot.path}: task.kind: insert needs a policy with action.tool")
    for field, part in (("policy.action.tool", tool), ("task.insertion", insertion)):
        try:
            if part and part.object is not None:
                object_index(robot, part.object)
        except InputError as error:
            raise InputError(f"{robot.path}: {field}.object: {error}") from error
    objects = robot.surroundings.objects
    if insertion and not objects[object_index(robot, insertion.object)].is_touched:
        raise InputError(
            f"{robot.path}: task.insertion.object: the tool may not touch '{insertion.object}'. "
            "Give it touch: true in the scene"
        )


def _each(robot: Robot, numbers: Numbers, count: int, field: str) -> Array:
    if isinstance(numbers, list) and len(numbers) not in (1, count):
        raise InputError(
            f"{robot.path}: policy.{field}: got {len(numbers)} values. Accepted: one, or {count}"
        )
    return np.zeros(count) + numbers


def _indices(
    robot: Robot, names: Sequence[str], among: Sequence[str], field: str
) -> NDArray[np.intp]:
    for index, name in enumerate(names):
        if name not in among or name in names[:index]:
            raise InputError(
                f"{robot.path}: policy.{field}: got '{name}'. Accepted, each once: "
                f"{', '.join(among)}"
            )
    return np.array([among.index(name) for name in names])
