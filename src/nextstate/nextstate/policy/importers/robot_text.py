"""An imported robot file as commented YAML, one line for each joint and each term."""

import textwrap
from collections.abc import Sequence
from typing import Any

import yaml

from nextstate.policy.learned.terms import TERMS
from nextstate.robot.drafting.robot_file import comment
from nextstate.robot.spec.robot import RobotSpec

_JOINTS = "In the order that the robot's controller takes its commands. SI units and radians."
_POLICY = "Every list below is in the order of the policy's own joints."
_ACTION = "command = default_pose + scale * action"
_SPEC = (
    "The network takes {size} values. List what it was trained on, in order. Each term may have a "
    "scale, a clip: [low, high] and a history: N. Then check rate, default_pose, action and the "
    "joints' gains, and run: nextstate policy check --robot THIS_FOLDER. "
    "Terms: {terms}, or your own as file.py:function."
)


def robot_text(spec: RobotSpec, assumptions: Sequence[str], size_to_fill: int | None) -> str:
    """With ``size_to_fill``, the observation is the user's to complete or confirm."""
    fields = spec.model_dump(mode="json", exclude_defaults=True)
    joints, policy = fields.pop("joints"), fields.pop("policy")
    terms = policy.pop("observations", [])
    action = {"scale": spec.policy.action.scale} | policy.pop("action", {})
    last = {key: fields.pop(key) for key in ("safety", "task") if key in fields}
    fields["command"] = spec.command.model_dump(exclude_none=True)
    parts = [comment("Check this file against the robot before arming it.")]
    parts += [comment("Assumed:"), *(comment(line, "- ") for line in assumptions)]
    parts += [_yaml({"format_version": spec.format_version} | fields | {"rate": spec.rate}, False)]
    parts += ["policy:\n", _indented(comment(_POLICY) + _yaml(policy, None))]
    if size_to_fill is not None:
        parts.append(_indented(comment(_SPEC.format(size=size_to_fill, terms=", ".join(TERMS)))))
    parts += [_indented(_rows("observations", terms))]
    parts += (
        [_indented(comment(_ACTION))]
        if spec.command.kind == "position" and spec.policy.action.offset is None
        else []
    )
    parts += [_indented("action:\n" + _indented(_block(action)))]
    parts += [comment(_JOINTS), _rows("joints", joints), _yaml(last, None) if last else ""]
    return "".join(parts)


def _rows(name: str, rows: Sequence[Any]) -> str:
    lines = (yaml.safe_dump(row, default_flow_style=True, width=10_000, **_STYLE) for row in rows)
    return f"{name}:\n" + "".join(f"  - {line}" for line in lines)


def _block(fields: dict[str, Any]) -> str:
    """One field a line, with lists in brackets."""
    return "".join(
        _yaml({key: value}, False)
        if not isinstance(value, list)
        else f"{key}: " + _yaml(value, True)
        for key, value in fields.items()
    )


_STYLE: dict[str, Any] = {"sort_keys": False, "allow_unicode": True}


def _yaml(data: object, flow: bool | None) -> str:
    return str(yaml.safe_dump(data, default_flow_style=flow, width=96, **_STYLE))


def _indented(text: str) -> str:
    return textwrap.indent(text, "  ")
