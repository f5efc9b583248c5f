"""Guesses for an export that says nothing: the layouts that well-known trainers use."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from nextstate.core.errors import InputError
from nextstate.policy.importers.facts import Facts
from nextstate.policy.importers.reading import MJLAB_GAIT, USUAL_RATE, Interpretation, Term
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.robot.description import urdf
from nextstate.robot.description.description import Description
from nextstate.robot.description.xml_reader import parse_xml

_RATES = (USUAL_RATE, 100.0)  # Hz
_KEYFRAMES = 2  # how many are tried as the default pose

_LINEAR: Term = {"term": "base_lin_vel"}
_ANGULAR: Term = {"term": "base_ang_vel"}
_GRAVITY: Term = {"term": "projected_gravity"}
_COMMAND: Term = {"term": "velocity_commands"}
_JOINTS: list[Term] = [{"term": "joint_pos_rel"}, {"term": "joint_vel"}, {"term": "last_action"}]
_SCALED_JOINTS = [_JOINTS[0], _JOINTS[1] | {"scale": 0.05}, _JOINTS[2]]
_GYM = [_ANGULAR | {"scale": 0.25}, _GRAVITY, _COMMAND | {"scale": [2, 2, 0.25]}, *_SCALED_JOINTS]


def _clock(**params: Any) -> Term:
    return {"term": "gait_phase", "params": params}


@dataclass(frozen=True)
class _Layout:
    trainer: str
    terms: list[Term]
    action_scales: tuple[float, ...] = (0.25, 0.5)
    breadth_first: bool = False  # Isaac Sim lists joints by their depth in the tree
    stack: str = "by_term"


_PLAYGROUND = "MuJoCo Playground"
_LAYOUTS = (
    _Layout(_PLAYGROUND, [_LINEAR, _ANGULAR, _GRAVITY, *_JOINTS, _COMMAND], (0.5, 0.3, 1.0)),
    *(
        _Layout(
            _PLAYGROUND,
            [
                *(_LINEAR, _ANGULAR, _GRAVITY, _COMMAND, *_JOINTS),
                _clock(period=round(1 / frequency, 6), offsets=[0.0, 0.5], order="cos_sin"),
            ],
            (0.5, 1.0, 0.3),
        )
        for frequency in (1.5, 1.25)
    ),
    _Layout(_PLAYGROUND, [_ANGULAR, _GRAVITY, *_JOINTS, _COMMAND], (0.5, 0.3)),
    _Layout("mjlab", [_ANGULAR, _GRAVITY, _COMMAND, *_JOINTS], (0.5, 0.25)),
    _Layout("mjlab", [_ANGULAR, _GRAVITY, _COMMAND, _clock(**MJLAB_GAIT), *_JOINTS]),
    _Layout("Isaac Lab", [_LINEAR, _ANGULAR, _GRAVITY, _COMMAND, *_JOINTS], breadth_first=True),
    _Layout(
        "unitree_rl_lab",
        [_ANGULAR | {"scale": 0.2}, _GRAVITY, _COMMAND, *_SCALED_JOINTS],
        breadth_first=True,
    ),
    _Layout("legged_gym", [_LINEAR | {"scale": 2.0}, *_GYM], stack="by_tick"),
    _Layout("legged_gym", _GYM, stack="by_tick"),
    _Layout("legged_gym", [*_GYM, _clock(period=0.8)], stack="by_tick"),
)


def driven_joints(description: Description, facts: Facts, network: OnnxPolicy) -> list[str]:
    """The joints that the network's outputs most likely stand for, if their number fits."""
    if network.output_size > len(description.joints):
        raise InputError(
            f"{description.path}: has {len(description.joints)} independent joints, and the "
            f"policy gives {network.output_size} actions. Accepted: the robot that it was made for"
        )
    fits = len(facts.actuated) == network.output_size
    return facts.actuated if fits else list(description.joints)


def guesses(description: Description, facts: Facts, network: OnnxPolicy) -> list[Interpretation]:
    """Each layout of the network's size with its usual settings, the most usual first."""
    joints = driven_joints(description, facts, network)
    if not description.floating_base or len(joints) != network.output_size:
        return []
    ranked = [
        ranked
        for layout in _LAYOUTS
        if network.input_size % (width := _width(layout, len(joints))) == 0
        for ranked in _settings(layout, network.input_size // width, joints, description, facts)
    ]
    return [reading for _, reading in sorted(ranked, key=lambda pair: pair[0])]


def starter(description: Description, facts: Facts, network: OnnxPolicy) -> Interpretation:
    """A spec for the user to complete."""
    joints = driven_joints(description, facts, network)
    terms = [_LINEAR, _ANGULAR, _GRAVITY, _COMMAND] if description.floating_base else []
    pose = next(iter(facts.poses.values()), None)
    default_pose = _in_order(pose, joints) if pose else None
    reading = Interpretation(joints, [*terms, *_JOINTS], {"scale": 0.5}, default_pose=default_pose)
    has_servos = any(hints.stiffness for hints in description.hints.values())
    if facts.actuated and not has_servos:
        return replace(reading, kind="effort", action={"scale": 1.0})
    return reading


def _settings(
    layout: _Layout, history: int, joints: list[str], description: Description, facts: Facts
) -> Iterator[tuple[int, Interpretation]]:
    """Each reading with how unusual it is."""
    if layout.breadth_first:
        joints = _by_depth(description, joints)
    terms = [term | {"history": history} for term in layout.terms]
    ranges = None
    if layout.trainer in (_PLAYGROUND, "mjlab"):
        terms = facts.at_sensors(terms, gravity=layout.trainer == _PLAYGROUND)
    servos = [name for name, hints in description.hints.items() if hints.stiffness]
    if layout.trainer == _PLAYGROUND and set(joints) <= set(servos) & set(facts.command_ranges):
        ranges = [facts.command_ranges[name] for name in joints]
    keys: list[str | None] = [*itertools.islice(facts.poses, _KEYFRAMES)] if facts.poses else [None]
    choices = itertools.product(enumerate(_RATES), enumerate(keys), enumerate(layout.action_scales))
    for (rare_rate, rate), (rare_key, key), (rare_scale, scale) in choices:
        pose = "" if key is None else f", and the keyframe '{key}' as the default pose"
        yield (
            3 * rare_rate + rare_key + rare_scale + (history > 1),
            Interpretation(
                joints,
                terms,
                {"scale": scale, "command_clip": ranges},
                rate=rate,
                default_pose=None if key is None else _in_order(facts.poses[key], joints),
                stack=layout.stack if history > 1 else "by_term",
                assumptions=(
                    f"The export describes nothing, so this is a guess: the observation of "
                    f"{layout.trainer}, an action scale of {scale:g}, {rate:g} Hz{pose}",
                ),
            ),
        )


def _in_order(pose: dict[str, float], joints: list[str]) -> list[float]:
    return [pose.get(name, 0.0) for name in joints]


def _width(layout: _Layout, joints: int) -> int:
    def width(term: Term) -> int:
        if term["term"] == "gait_phase":
            return 2 * len(term["params"].get("offsets", [0.0]))
        return joints if term["term"].startswith(("joint", "last")) else 3

    return sum(map(width, layout.terms))


def _by_depth(description: Description, joints: list[str]) -> list[str]:
    tree = urdf.Tree(parse_xml(description.urdf, description.path))
    depths = {tree.root: 0}
    for link in tree.order[1:]:
        joint = tree.above[link]
        depths[link] = depths[urdf.end(joint, "parent")] + (joint.get("type") in urdf.MOVING)
    return sorted(joints, key=lambda name: (depths[urdf.end(tree.joints[name], "child")], name))
