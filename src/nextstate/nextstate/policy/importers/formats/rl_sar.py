"""rl_sar's ``config.yaml``, on top of the robot's ``base.yaml`` in a folder above it."""

from typing import Any, Literal

import numpy as np
from pydantic import AliasChoices, Field, NonNegativeInt, PositiveInt

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.policy.importers.configs import (
    Config,
    Context,
    Finite,
    Foreign,
    Gain,
    Period,
    read_foreign,
)
from nextstate.policy.importers.reading import (
    Interpretation,
    Term,
    check_count,
    finite_range,
    match_joints,
    one_if_equal,
    rate_of,
)

_LEVELS = 3  # how far above a policy's folder base.yaml may lie
# Each term's meaning, and the field with its scale.
_TERMS = {
    "lin_vel": ("base_lin_vel", "lin_vel_scale"),
    **dict.fromkeys(
        ("ang_vel", "ang_vel_body", "ang_vel_world"),  # the last is turned into the base's frame
        ("base_ang_vel", "ang_vel_scale"),
    ),
    "gravity_vec": ("projected_gravity", ""),
    "commands": ("velocity_commands", "commands_scale"),
    "dof_pos": ("joint_pos_rel", "dof_pos_scale"),
    "dof_vel": ("joint_vel", "dof_vel_scale"),
    "actions": ("last_action", ""),
}
_BY_JOINT = ("rl_kp", "rl_kd", "torque_limits", "default_dof_pos")


class _Settings(Foreign):
    """``joint_names`` is in the robot's order, and every other list in the policy's."""

    dt: Period
    decimation: PositiveInt
    joint_names: list[str] = Field(min_length=1)
    joint_mapping: list[NonNegativeInt] = Field(  # the robot's index of each policy joint
        min_length=1, validation_alias=AliasChoices("joint_mapping", "state_mapping")
    )
    observations: list[str] = Field(min_length=1)
    observations_history: list[NonNegativeInt] = []  # 0 is the newest tick
    observations_history_priority: Literal["time", "term"] = "time"
    clip_obs: Gain
    clip_actions_lower: list[Finite] = []
    clip_actions_upper: list[Finite] = []
    rl_kp: list[Gain]
    rl_kd: list[Gain]
    torque_limits: list[Gain]
    default_dof_pos: list[Finite]
    action_scale: list[Finite]
    wheel_indices: list[int] = []
    lin_vel_scale: Finite = 1.0
    ang_vel_scale: Finite = 1.0
    dof_pos_scale: Finite = 1.0
    dof_vel_scale: Finite = 1.0
    commands_scale: list[Finite] = Field([1.0], min_length=1)


def read_rl_sar(config: Config, context: Context) -> list[Interpretation]:
    """Its two files leave nothing open."""
    path, file = config.path, _settings(config)
    if file.wheel_indices:
        raise InputError(
            f"{path}: wheel_indices: got {file.wheel_indices}, so the policy mixes position and "
            "velocity commands. Accepted: a robot without wheels"
        )
    robot = match_joints(file.joint_names, context.description, f"{path}: base.yaml's joint_names")
    mapping = file.joint_mapping
    if len(set(mapping)) != len(mapping) or max(mapping) >= len(robot):
        raise InputError(
            f"{path}: joint_mapping: got {mapping}. "
            f"Accepted: each of 0 to {len(robot) - 1} at most once"
        )
    for field in (*_BY_JOINT, "action_scale"):
        check_count(getattr(file, field), len(mapping), "of joint_mapping", f"{path}: {field}")
    action, limits = _action(file, str(path))
    terms, ticks = _terms(file, context, str(path)), file.observations_history
    is_oldest_first = ticks == list(range(len(ticks)))[::-1]
    reading = Interpretation(
        joints=[robot[index] for index in mapping],
        observations=terms,
        action=action,
        rate=rate_of(file.dt * file.decimation),
        default_pose=file.default_dof_pos,
        stiffness=file.rl_kp,
        damping=file.rl_kd,
        max_effort=file.torque_limits,
        command_order=[robot[index] for index in sorted(mapping)],
        stack="by_tick" if ticks and file.observations_history_priority == "time" else "by_term",
        history_order=None if is_oldest_first else ticks,
    )
    return [reading.with_term("last_action", **limits)]


def _settings(config: Config) -> _Settings:
    own = [part for part in config.data.values() if isinstance(part, dict) and "rl_kp" in part]
    if len(own) > 1:
        raise InputError(f"{config.path}: describes {len(own)} policies. Accepted: one")
    places = (folder / "base.yaml" for folder in config.path.absolute().parents[: _LEVELS + 1])
    base = next((read_foreign(place) for place in places if place.is_file()), {})
    shared = next((part for part in base.values() if isinstance(part, dict)), {})
    if not shared and not {"dt", "joint_names"} <= set(own[0]):
        raise InputError(
            f"{config.path}: the robot's base.yaml, with the joints' names and the rate, is "
            "missing. Accepted: beside this file, or in a folder above it"
        )
    return schema.validate(_Settings, shared | own[0], config.path)


def _terms(file: _Settings, context: Context, path: str) -> list[Term]:
    meanings = {name: _TERMS.get(name, ("", ""))[0] for name in file.observations}
    terms = context.names.find(file.observations, meanings, f"{path}: observations")
    scales = [getattr(file, _TERMS.get(name, ("", ""))[1], 1.0) for name in file.observations]
    return [
        {
            "term": term,
            "scale": one_if_equal(np.ravel(scale).tolist()),
            "clip": finite_range([-file.clip_obs, file.clip_obs]),
            "scale_first": True,
            "history": max(file.observations_history, default=0) + 1,
        }
        for term, scale in zip(terms, scales, strict=True)
    ]


def _action(file: _Settings, path: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """An ``ActionSpec``, and the parameters by which ``last_action`` sees a clip for each joint."""
    action: dict[str, Any] = {"scale": one_if_equal(file.action_scale)}
    low, high = file.clip_actions_lower, file.clip_actions_upper
    if not low or not high:
        return action, {}
    for field, ends in (("clip_actions_lower", low), ("clip_actions_upper", high)):
        check_count(ends, len(file.joint_mapping), "of joint_mapping", f"{path}: {field}")
    if len(set(low)) == len(set(high)) == 1:
        return action | {"clip": [low[0], high[0]]}, {}
    commands = np.array(file.default_dof_pos) + np.array([low, high]) * file.action_scale
    action["command_clip"] = np.sort(commands.T).round(9).tolist()
    return action, {"low": low, "high": high}
