"""Action and observation terms as Isaac Lab's managers hold them, which three formats share."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import AliasChoices, BeforeValidator, Field, NonNegativeInt

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.policy.importers.configs import Finite, Foreign
from nextstate.policy.importers.reading import (
    Term,
    accepted_params,
    check_count,
    finite_range,
    one_if_equal,
)
from nextstate.robot.spec.policy import Range
from nextstate.robot.spec.robot import CommandKind

Ends = tuple[float, float]  # may be infinite
_ACCEPTED_ACTIONS = "Accepted: JointPositionAction, JointVelocityAction or JointEffortAction"


def _plain_indices(value: Any) -> Any:
    """Joint indices as a list or a slice. Isaac Lab may also write a slice as text."""
    if isinstance(value, str) and value.startswith("slice("):
        try:
            return slice(*ast.literal_eval(f"[{value[6:-1]}]"))
        except (SyntaxError, TypeError, ValueError):
            return value
    return value


class Selection(Foreign):
    """Some of the policy's joints, by index or else by regular expressions."""

    joint_ids: Annotated[Any, BeforeValidator(_plain_indices)] = None
    joint_names: str | list[str] = ".*"
    preserve_order: bool = False

    def among(self, joints: list[str], source: str) -> list[str]:
        """In the order in which the term has them."""
        ids = self.joint_ids
        if ids not in (None, [], slice(None)):
            try:
                return joints[ids] if isinstance(ids, slice) else [joints[index] for index in ids]
            except (IndexError, TypeError, ValueError) as error:
                accepted = f"Accepted: indices from 0 to {len(joints) - 1}"
                raise InputError(f"{source}.joint_ids: got {ids}. {accepted}") from error
        patterns = [self.joint_names] if isinstance(self.joint_names, str) else self.joint_names
        found = [name for each in patterns for name in matching(each, joints, source)]
        return found if self.preserve_order else [name for name in joints if name in found]


class Action(Selection):
    """A dict gives values by regular expression. With no offset, it is the default pose."""

    scale: Finite | list[Finite] | dict[str, Finite] = 1.0
    offset: Finite | list[Finite] | dict[str, Finite] | None = None
    clip: Ends | list[Ends] | dict[str, Ends] | None = None


class Observation(Foreign):
    """One term."""

    params: dict[str, Any] = {}
    scale: Finite | list[Finite] = 1.0
    clip: Ends | None = None
    history_length: NonNegativeInt = 1

    def as_term(self, term: str, joints: list[str], source: str) -> Term:
        """As a robot file has it."""
        params = dict(self.params)
        if isinstance(asset := params.get("asset_cfg"), dict):
            place = f"{source}.params.asset_cfg"
            some = schema.validate(Selection, asset, place).among(joints, place)
            params |= {} if some == joints else {"joints": some}
        scale = self.scale
        return {
            "term": term,
            "scale": one_if_equal(scale or [1.0]) if isinstance(scale, list) else scale,
            "clip": finite_range(self.clip),
            "history": max(1, self.history_length),
            "params": accepted_params(term, params),
        }


class _CommandRanges(Foreign):
    lin_vel_x: Range | None = None
    lin_vel_y: Range | None = None
    ang_vel_z: Range | None = None


class Command(Foreign):
    """One command. Only a velocity's ranges are read."""

    # A curriculum of unitree_rl_lab starts with the ranges, and ends at the limits.
    ranges: _CommandRanges = Field(
        _CommandRanges(), validation_alias=AliasChoices("limit_ranges", "ranges")
    )

    def task(self) -> dict[str, Any]:
        """Fields of a robot file's ``task``; none if it is no velocity command."""
        ends = zip(
            ("forward", "sideways", "turning"), self.ranges.model_dump().values(), strict=True
        )
        return {field: span for field, span in ends if span}


def velocity_task(commands: Mapping[str, Command]) -> dict[str, Any]:
    """The ranges of ``base_velocity``, or else of the first velocity command."""
    ordered = sorted(commands.items(), key=lambda item: item[0] != "base_velocity")
    return next(filter(None, (command.task() for _, command in ordered)), {})


def command_kind(name: str, source: str) -> CommandKind:
    """From an action's class, or from whatever a hand-written file calls it."""
    plain = name.lower()
    if any(word in plain for word in ("relative", "tolimits", "binary", "kinematics")):
        raise InputError(f"{source}: got '{name}'. {_ACCEPTED_ACTIONS}")
    if "effort" in plain or "torque" in plain:
        return "effort"
    return "velocity" if "vel" in plain else "position"


def kind_of_class(path: str, source: str) -> CommandKind:
    """From ``module:Class`` or ``module.Class``. What another class does is in its code."""
    name = last_name(path)
    if not re.search("Joint(Position|Velocity|Effort)Action$", name):
        raise InputError(f"{source}: got '{name}'. {_ACCEPTED_ACTIONS}")
    return command_kind(name, source)


def last_name(path: str) -> str:
    """A function or a class without its module."""
    return re.split("[.:]", path)[-1]


def read_actions(
    actions: Mapping[str, tuple[CommandKind, Action]], pose: Mapping[str, float], source: str
) -> tuple[CommandKind, dict[str, Any]]:
    """The one kind of command, and an ``ActionSpec``. ``pose`` has the policy's joints in order."""
    kinds, joints = {kind for kind, _ in actions.values()}, list(pose)
    if len(kinds) > 1:
        raise InputError(
            f"{source}: mixes {' and '.join(sorted(kinds))} commands. "
            "Accepted: one kind for all joints"
        )
    kind = kinds.pop()
    driven: list[str] = []
    columns: dict[str, list[Any]] = {"scale": [], "offset": [], "clip": []}
    for name, (_, action) in actions.items():
        some = action.among(joints, f"{source}.{name}")
        driven += some
        rest = [pose[joint] if kind == "position" else 0.0 for joint in some]
        defaults: dict[str, list[Any]] = {"offset": rest, "clip": [None] * len(some)}
        defaults["scale"] = [1.0] * len(some)
        for field, column in columns.items():
            place = f"{source}.{name}.{field}"
            column += _spread(getattr(action, field), some, defaults[field], place)
    clips = [finite_range(ends) for ends in columns["clip"]]
    is_at_pose = kind == "position" and columns["offset"] == [pose[name] for name in driven]
    return kind, {
        "scale": one_if_equal(columns["scale"]),
        "offset": None if is_at_pose else one_if_equal(columns["offset"]),
        "command_clip": [ends or [-1e9, 1e9] for ends in clips] if any(clips) else None,
        "joints": None if driven == joints else driven,
    }


def matches(pattern: str, joint: str, source: str) -> bool:
    """A robot's USD file often names its joints without the suffix of its URDF, or with it."""
    try:
        if re.fullmatch(pattern, joint) or re.fullmatch(pattern, joint.removesuffix("_joint")):
            return True
        return pattern.endswith("_joint") and bool(re.fullmatch(pattern, f"{joint}_joint"))
    except re.error as error:
        raise InputError(f"{source}: '{pattern}' is no regular expression: {error}") from error


def matching(pattern: str, joints: Sequence[str], source: str) -> list[str]:
    """At least one of the joints."""
    if found := [name for name in joints if matches(pattern, name, source)]:
        return found
    raise InputError(f"{source}: '{pattern}' matches none of {', '.join(joints)}")


def _spread(given: Any, joints: list[str], defaults: list[Any], source: str) -> list[Any]:
    """One value for each joint, from none, one for all, a list, or some by expression."""
    if given is None or given == []:
        return defaults
    if isinstance(given, dict):
        found = {name: given[key] for key in given for name in matching(key, joints, source)}
        return [found.get(name, default) for name, default in zip(joints, defaults, strict=True)]
    if not isinstance(given, list):
        return [given] * len(joints)
    if len(given) == 1:
        return given * len(joints)
    check_count(given, len(joints), "joint that it drives", source)
    return given
