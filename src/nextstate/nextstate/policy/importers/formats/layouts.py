"""Guesses for an export that says nothing: the layouts that well-known trainers use."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.policy.importers.configs import Context
from nextstate.policy.importers.facts import at_centre_of_mass
from nextstate.policy.importers.joint_orders import isaac_orders
from nextstate.policy.importers.reading import MJLAB_GAIT, USUAL_RATE, Interpretation, Term

_RATES = (USUAL_RATE, 100.0)  # Hz
_KEYFRAMES = 2  # how many are tried as the default pose
_RARE = 3  # how many of the usual alternatives are tried before an unusual one
_STANDING_COSINES = -0.005  # the sum of their means, if one tick in 400 stood
_DOUBT = "The normaliser suggests a phase that stands under a command of zero, which did not behave"
_PHASES = {
    True: ", a phase that stands at pi under a command of zero",
    False: ", a phase that runs under a command of zero too",
    None: "",
}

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
    is_isaac_lab: bool = False
    stack: str = "by_term"


_PLAYGROUND = "MuJoCo Playground"
_LAYOUTS = (
    _Layout(_PLAYGROUND, [_LINEAR, _ANGULAR, _GRAVITY, *_JOINTS, _COMMAND], (0.5, 0.3, 1.0)),
    *(
        _Layout(
            _PLAYGROUND,
            [
                *(_LINEAR, _ANGULAR, _GRAVITY, _COMMAND, *_JOINTS),
                _clock(
                    period=round(1 / frequency, 6), offsets=[0.0, 0.5], order="cos_sin", **still
                ),
            ],
            (0.5, 1.0, 0.3),
        )
        for frequency in (1.5, 1.25)
        for still in ({}, {"still_below": 0.01, "still_at": 0.5})
    ),
    _Layout(_PLAYGROUND, [_ANGULAR, _GRAVITY, *_JOINTS, _COMMAND], (0.5, 0.3)),
    _Layout("mjlab", [_ANGULAR, _GRAVITY, _COMMAND, *_JOINTS], (0.5, 0.25)),
    _Layout("mjlab", [_ANGULAR, _GRAVITY, _COMMAND, _clock(**MJLAB_GAIT), *_JOINTS]),
    _Layout("Isaac Lab", [_LINEAR, _ANGULAR, _GRAVITY, _COMMAND, *_JOINTS], is_isaac_lab=True),
    _Layout(
        "unitree_rl_lab",
        [_ANGULAR | {"scale": 0.2}, _GRAVITY, _COMMAND, *_SCALED_JOINTS],
        is_isaac_lab=True,
    ),
    _Layout("legged_gym", [_LINEAR | {"scale": 2.0}, *_GYM], stack="by_tick"),
    _Layout("legged_gym", _GYM, stack="by_tick"),
    _Layout("legged_gym", [*_GYM, _clock(period=0.8)], stack="by_tick"),
)


def guesses(context: Context, rate: float | None, mean: Array | None) -> list[Interpretation]:
    """Each layout of the network's size with its usual settings, the most usual first.

    ``rate`` is the training's and ``mean`` its mean observation, where they are known.
    """
    joints, size = _driven_joints(context), context.encoder_size or context.network.input_size
    if not context.description.floating_base or len(joints) != context.network.output_size:
        return []
    # The two legs' cosines cancel while the phase runs, and are both -1 while it stands.
    has_stood = mean is not None and len(mean) > 4 and mean[-4:-2].sum() < _STANDING_COSINES
    ranked = []
    for layout in _LAYOUTS:
        history, rest = divmod(size, _width(layout, len(joints)))
        is_unlikely = _stands(layout) not in (None, has_stood)
        for rarity, reading in () if rest else _settings(layout, history, joints, context, rate):
            doubts = [_DOUBT] if is_unlikely and has_stood else []
            ranked.append((rarity + _RARE * is_unlikely, reading.assuming(*doubts)))
    return [reading for _, reading in sorted(ranked, key=lambda pair: pair[0])]


def starter(context: Context) -> Interpretation:
    """A spec for the user to complete."""
    description, facts, joints = context.description, context.facts, _driven_joints(context)
    terms = [_LINEAR, _ANGULAR, _GRAVITY, _COMMAND] if description.floating_base else []
    pose = next(iter(facts.poses.values()), None)
    reading = Interpretation(
        joints,
        [*terms, *_JOINTS],
        {"scale": 0.5},
        default_pose=_in_order(pose, joints) if pose else (),
        is_order_guessed=True,
    )
    if facts.base_joints:
        terms = [{"term": "base_qpos", "params": {"skip": 1}}, {"term": "base_qvel"}, *_JOINTS]
        reading = replace(reading, observations=terms, task={"kind": "run"})
    has_servos = any(hints.stiffness for hints in description.hints.values())
    if facts.actuated and not has_servos:
        return replace(reading, kind="effort", action={"scale": 1.0})
    return reading


def _driven_joints(context: Context) -> list[str]:
    """The joints that the network's outputs most likely stand for, if their number fits."""
    description, facts, count = context.description, context.facts, context.network.output_size
    joints = [name for name in description.joints if name not in facts.base_joints]
    if count > len(joints):
        raise InputError(
            f"{description.path}: has {len(joints)} independent joints, and the "
            f"policy gives {count} actions. Accepted: the robot that it was made for"
        )
    return facts.actuated if len(facts.actuated) == count else joints


def _stands(layout: _Layout) -> bool | None:
    """Whether Playground's phase stands under a command of zero. None for other layouts."""
    params = layout.terms[-1].get("params", {})
    return "still_at" in params if layout.trainer == _PLAYGROUND and params else None


def _settings(
    layout: _Layout, history: int, joints: list[str], context: Context, known_rate: float | None
) -> Iterator[tuple[int, Interpretation]]:
    """Each reading with how unusual it is."""
    description, facts = context.description, context.facts
    terms, ranges = [term | {"history": history} for term in layout.terms], None
    orders = [(joints, "as described")]
    if layout.is_isaac_lab:
        orders, terms = isaac_orders(description, joints)[:2], at_centre_of_mass(terms, description)
    elif layout.trainer in (_PLAYGROUND, "mjlab"):
        terms = facts.at_sensors(terms, gravity=layout.trainer == _PLAYGROUND)
    elif joints != (described := [name for name in description.joints if name in joints]):
        orders = [(described, "as described"), (joints, "as the description's actuators")]
    servos = [name for name, hints in description.hints.items() if hints.stiffness]
    if layout.trainer == _PLAYGROUND and set(joints) <= set(servos) & set(facts.command_ranges):
        ranges = [facts.command_ranges[name] for name in joints]
    keys: list[str | None] = [*itertools.islice(facts.poses, _KEYFRAMES)] if facts.poses else [None]
    rates = (known_rate,) if known_rate else _RATES
    phase = _PHASES[_stands(layout)]
    for (rare_rate, rate), (rare_order, (order, origin)), (rare_key, key), (
        rare_scale,
        scale,
    ) in itertools.product(
        enumerate(rates), enumerate(orders), enumerate(keys), enumerate(layout.action_scales)
    ):
        pose = "" if key is None else f", and the keyframe '{key}' as the default pose"
        yield (
            _RARE * rare_rate + 2 * rare_order + rare_key + rare_scale + (history > 1),
            Interpretation(
                order,
                terms,
                {"scale": scale, "command_clip": ranges},
                rate=rate,
                default_pose=() if key is None else _in_order(facts.poses[key], order),
                is_order_guessed=True,
                stack=layout.stack if history > 1 else "by_term",
                assumptions=(
                    f"The export describes nothing, so this is a guess: the observation of "
                    f"{layout.trainer}{phase}, joints {origin}, an action scale of {scale:g}, "
                    f"{rate:g} Hz{pose}",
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
