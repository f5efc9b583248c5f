"""What an export says of its policy, whatever its format."""

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from nextstate.core.errors import InputError
from nextstate.policy.learned.entry_points import load_entry_point
from nextstate.policy.learned.terms import TERMS
from nextstate.robot.description.description import Description
from nextstate.robot.spec.robot import CommandKind

Term = dict[str, Any]  # the fields of a ``TermSpec``
Column = Sequence[float | None]  # one for each joint, None where unknown; or else empty
Rates = Sequence[tuple[float, tuple[str, ...]]]  # Hz to try, each with what it assumes
USUAL_RATE = 50.0  # Hz
MJLAB_GAIT = {"period": 0.6, "still_below": 0.1}  # in unitree_rl_mjlab

_UNBOUNDED = 1e9  # robot files hold no infinity
_SYNONYMS = {
    "base_lin_vel": ("imu_lin_vel", "base_linear_velocity", "root_lin_vel_b", "linvel"),
    "base_ang_vel": ("imu_ang_vel", "base_angular_velocity", "root_ang_vel_b", "gyro"),
    "projected_gravity": ("imu_projected_gravity", "gravity"),
    "base_height": ("base_pos_z",),
    "joint_vel": ("joint_vel_rel",),
    "last_action": ("actions", "last_actions", "previous_actions"),
    "velocity_commands": ("velocity_command", "keyboard_velocity_commands", "base_velocity"),
    "gait_phase": ("phase",),
}


@dataclass(frozen=True)
class Interpretation:
    """One way to read an export. Lists are in the order of ``joints``, the policy's own."""

    joints: list[str]
    observations: list[Term]
    action: dict[str, Any]  # the fields of an ``ActionSpec``
    rate: float = USUAL_RATE
    kind: CommandKind = "position"
    default_pose: Column = ()
    stiffness: Column = ()
    damping: Column = ()
    max_effort: Column = ()
    rotor_inertia: Column = ()
    gain_factor: float = 1.0  # on the gains that have to be guessed
    is_order_guessed: bool = False
    command_order: list[str] | None = None  # the robot's; None is the description's
    stack: str = "by_term"
    history_order: list[int] | None = None
    task: dict[str, Any] = field(default_factory=dict)
    sections: dict[str, Any] = field(default_factory=dict)  # others of the robot file
    assumptions: tuple[str, ...] = ()

    def assuming(self, *assumptions: str) -> "Interpretation":
        """With more to tell the user."""
        return replace(self, assumptions=(*self.assumptions, *assumptions))

    def with_term(self, name: str, new_name: str = "", **params: Any) -> "Interpretation":
        """With one term renamed, or given the parameters that it does not have yet."""
        observations = [
            term | {"term": new_name or name, "params": params | term.get("params", {})}
            if term["term"] == name
            else term
            for term in self.observations
        ]
        return replace(self, observations=observations)

    def observes(self, name: str) -> bool:
        """Whether it has a term."""
        return any(term["term"] == name for term in self.observations)


class TermNames:
    """Finds the term for an export's name. Only the user, never an export, can name code."""

    def __init__(self, supplied: Mapping[str, str]) -> None:
        self._supplied = dict(supplied)

    def is_supplied(self, name: str) -> bool:
        """Whether the user said what a name means."""
        return name in self._supplied

    def find(self, names: Sequence[str], meanings: Mapping[str, str], source: str) -> list[str]:
        """``meanings`` holds what this format calls differently; "" is a term that is lacking."""
        known = {other: term for term, others in _SYNONYMS.items() for other in others}
        known |= {term: term for term in TERMS} | dict(meanings) | self._supplied
        if stray := sorted(set(self._supplied) - set(names)):
            accepted = ", ".join(names) or "none, since the export names no terms"
            raise InputError(f"--term: got '{stray[0]}'. Accepted: {accepted}")
        if unknown := [name for name in names if not known.get(name)]:
            raise InputError(
                f"{source}: unknown term{'s' * (len(unknown) > 1)} "
                f"{', '.join(map(repr, unknown))}. Supply each as a Python entry point, with "
                f"--term {unknown[0]}=file.py:function or module:function, or as one of the "
                f"built-in terms: {', '.join(TERMS)}"
            )
        return [known[name] for name in names]


def accepted_params(term: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Those of an export's plain parameters that the term's function has."""
    function = TERMS.get(term) or load_entry_point(term, Path())
    names = list(inspect.signature(function).parameters)[1:]
    return {
        name: value
        for name, value in params.items()
        if name in names and isinstance(value, int | float | str | list)
    }


def finite_range(ends: Sequence[float] | None) -> list[float] | None:
    """A clip as a robot file holds it, or None if it clips nothing."""
    if not ends or all(math.isinf(end) for end in ends):
        return None
    return [max(-_UNBOUNDED, min(end, _UNBOUNDED)) for end in ends]


def one_if_equal(values: Sequence[float]) -> float | list[float]:
    """A number for all where that says the same."""
    return values[0] if len(set(values)) == 1 else list(values)


def value_at(column: Column, index: int) -> float | None:
    """A joint's value, if it is known."""
    return column[index] if column else None


def rate_of(period: float) -> float:
    """In Hz, without the noise of a product of floats."""
    return float(f"{1 / period:.6g}")


def match_joints(names: Sequence[str], description: Description, source: str) -> list[str]:
    """The description's joints for an export's names, which may differ in prefix or suffix."""

    def plain(name: str) -> str:
        return name.rpartition("/")[2].lower().removesuffix("_joint")

    found = []
    for name in names:
        alike = [joint for joint in description.joints if plain(joint) == plain(name)]
        if name not in description.joints and len(alike) != 1:
            raise InputError(
                f"{source}: '{name}' is no independent moving joint of {description.path}. "
                f"Accepted: {', '.join(description.joints)}"
            )
        found.append(name if name in description.joints else alike[0])
        if found[-1] in found[:-1]:
            raise InputError(f"{source}: '{name}' is listed twice. Accepted: each joint once")
    return found


def check_count(values: Sequence[object], count: int, what: str, source: str) -> None:
    """Raise unless there is one value for each of ``what``."""
    if len(values) != count:
        raise InputError(
            f"{source}: got {len(values)} values. Accepted: {count}, one for each {what}"
        )
