"""What a ``deploy.yaml`` of unitree_rl_lab or unitree_rl_mjlab means for a description."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.policy.importers.deploy_file import Action, Observation, Selection, load_deploy
from nextstate.policy.importers.facts import Facts
from nextstate.policy.importers.reading import (
    MJLAB_GAIT,
    Interpretation,
    Term,
    TermNames,
    accepted_params,
    check_count,
    finite_range,
    one_if_equal,
)
from nextstate.robot.description.description import Description
from nextstate.robot.spec.robot import CommandKind

_ANCHOR = "torso_link"
_SWITCHES = ("scale_first", "use_gym_history")
_TERM_FIELDS = set(Observation.model_fields)
# The motors' order in Unitree's SDK, where it is not that of the descriptions. "" is a gap.
_QUADRUPED = [
    f"{leg}_{part}" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")
]
_H1 = [
    *(f"{side}_{part}" for side in ("right", "left") for part in ("hip_roll", "hip_pitch", "knee")),
    *("torso", "left_hip_yaw", "right_hip_yaw", "", "left_ankle", "right_ankle"),
    *(
        f"{side}_{part}"
        for side in ("right", "left")
        for part in ("shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow")
    ),
]


class DeployReader:
    """The file names no joint, so the robot's order has to come from elsewhere."""

    def __init__(self, path: Path, description: Description, facts: Facts) -> None:
        self._path, self._description, self._facts = path, description, facts
        self._file = file = load_deploy(path)
        self._map = file.joint_ids_map or list(range(len(file.default_joint_pos)))
        if len(set(self._map)) != len(self._map):
            raise InputError(f"{path}: joint_ids_map: repeats an index. Accepted: each once")
        source = f"{path}: default_joint_pos"
        check_count(file.default_joint_pos, len(self._map), "of joint_ids_map", source)

    def readings(
        self, names: TermNames, inputs: list[str], named: list[str]
    ) -> list[Interpretation]:
        """``inputs`` are the network's, and ``named`` the policy's joints if metadata has them."""
        readings: list[Interpretation] = []
        for joints, origin in self._joint_orders(named):
            if all(joints != reading.joints for reading in readings):
                readings.append(self._reading(joints, names, inputs, origin))
        if not readings:
            raise InputError(
                f"{self._path}: joint_ids_map: has {len(self._map)} joints, numbered up to "
                f"{max(self._map)}, and {self._description.path} has "
                f"{len(self._description.joints)}: {', '.join(self._description.joints)}"
            )
        return [variant for reading in readings for variant in self._variants(reading, names)]

    def _joint_orders(self, named: list[str]) -> Iterator[tuple[list[str], str]]:
        """The policy's joints under each order that the robot's indices may count in."""
        ours, count = list(self._description.joints), len(self._map)
        if len(named) == count:
            yield named, "The policy's joints are those of its ONNX metadata"
        by_stem = {name.removesuffix("_joint"): name for name in ours}
        orders = [
            ([by_stem.get(stem, "") for stem in sdk], "Unitree's SDK")
            for sdk in (_QUADRUPED, _H1)
            if set(sdk) - {""} <= set(by_stem)
        ]
        orders += [(self._facts.actuated, "the description's actuators"), (ours, "the description")]
        for order, origin in orders:
            # A model with fewer joints than its SDK has motors leaves gaps in the numbers.
            indices = self._ranks() if len(order) == count else self._map
            if max(indices) < len(order) and all(joints := [order[index] for index in indices]):
                yield joints, f"joint_ids_map counts joints in the order of {origin}"

    def _ranks(self) -> list[int]:
        return [sorted(self._map).index(index) for index in self._map]

    def _reading(
        self, joints: list[str], names: TermNames, inputs: list[str], origin: str
    ) -> Interpretation:
        file = self._file
        kind, action = self._action(joints)
        groups = self._groups(inputs)
        ranges = file.commands.get("base_velocity") or next(iter(file.commands.values()), None)
        ends = ranges.ranges.model_dump().values() if ranges else (None,) * 3
        task = zip(("forward", "sideways", "turning"), ends, strict=True)
        return Interpretation(
            joints=joints,
            observations=self._observations(groups, joints, names),
            action=action,
            rate=float(f"{1 / file.step_dt:.6g}"),
            kind=kind,
            default_pose=file.default_joint_pos,
            stiffness=self._gains("stiffness", file.stiffness),
            damping=self._gains("damping", file.damping),
            command_order=[name for _, name in sorted(zip(self._map, joints, strict=True))],
            stack="by_tick"
            if any(_is_on(group, "use_gym_history") for group in groups)
            else "by_term",
            task={field: span for field, span in task if span},
            assumptions=(origin,),
        )

    def _gains(self, field: str, values: list[float]) -> list[float]:
        if len(values) > max(self._map):
            return [values[index] for index in self._map]
        check_count(values, len(self._map), "of joint_ids_map", f"{self._path}: {field}")
        return [values[rank] for rank in self._ranks()]

    def _action(self, joints: list[str]) -> tuple[CommandKind, dict[str, Any]]:
        kinds = {self._kind(name) for name in self._file.actions}
        if len(kinds) > 1:
            raise InputError(
                f"{self._path}: actions: mixes {' and '.join(sorted(kinds))} commands. "
                "Accepted: one kind for all joints"
            )
        kind, pose = kinds.pop(), dict(zip(joints, self._file.default_joint_pos, strict=True))
        driven: list[str] = []
        columns: dict[str, list[Any]] = {"scale": [], "offset": [], "clip": []}
        for name, action in self._file.actions.items():
            source = f"{self._path}: actions.{name}"
            some = self._select(action, joints, source)
            driven += some
            rest = [pose[joint] if kind == "position" else 0.0 for joint in some]
            defaults: dict[str, list[Any]] = {"offset": rest, "clip": [None] * len(some)}
            defaults["scale"] = [1.0] * len(some)
            for field, column in columns.items():
                column += _spread(action, field, some, defaults[field], f"{source}.{field}")
        clips = [finite_range(ends) for ends in columns["clip"]]
        is_at_pose = kind == "position" and columns["offset"] == [pose[name] for name in driven]
        return kind, {
            "scale": one_if_equal(columns["scale"]),
            "offset": None if is_at_pose else one_if_equal(columns["offset"]),
            "command_clip": [ends or [-1e9, 1e9] for ends in clips] if any(clips) else None,
            "joints": None if driven == joints else driven,
        }

    def _kind(self, name: str) -> CommandKind:
        plain = name.lower()
        if any(word in plain for word in ("relative", "tolimits", "binary", "kinematics")):
            raise InputError(
                f"{self._path}: actions: got '{name}'. Accepted: JointPositionAction, "
                "JointVelocityAction or JointEffortAction"
            )
        if "effort" in plain or "torque" in plain:
            return "effort"
        return "velocity" if "vel" in plain else "position"

    def _select(self, selection: Selection, joints: list[str], source: str) -> list[str]:
        ids = selection.joint_ids
        if ids not in (None, [], slice(None)):
            try:
                return joints[ids] if isinstance(ids, slice) else [joints[index] for index in ids]
            except (IndexError, TypeError, ValueError) as error:
                accepted = f"Accepted: indices from 0 to {len(joints) - 1}"
                raise InputError(f"{source}.joint_ids: got {ids}. {accepted}") from error
        patterns = selection.joint_names
        patterns = [patterns] if isinstance(patterns, str) else patterns
        found = [name for each in patterns for name in _matching(each, joints, source)]
        return found if selection.preserve_order else [name for name in joints if name in found]

    def _groups(self, inputs: list[str]) -> list[dict[str, Any]]:
        """The terms of each of the network's inputs."""
        given = self._file.observations
        entries = [entry for name, entry in given.items() if name not in _SWITCHES]
        if not all(isinstance(e, dict) and e and not _TERM_FIELDS & set(e) for e in entries):
            return [given]
        if len(given) == len(inputs) == 1:
            return entries
        if set(given) != set(inputs):
            raise InputError(
                f"{self._path}: observations: has the groups {', '.join(given)}. Accepted: the "
                f"network's inputs, {', '.join(inputs)}"
            )
        if any(_is_on(group, "use_gym_history") for group in entries):
            raise InputError(f"{self._path}: observations: use_gym_history needs a single group")
        return [given[name] for name in inputs]

    def _observations(
        self, groups: list[dict[str, Any]], joints: list[str], names: TermNames
    ) -> list[Term]:
        given = [(str(name), group) for group in groups for name in group if name not in _SWITCHES]
        terms = names.find([name for name, _ in given], {}, f"{self._path}: observations")
        observations = []
        for term, (name, group) in zip(terms, given, strict=True):
            source = f"{self._path}: observations.{name}"
            entry = schema.validate(Observation, group[name] or {}, source)
            params = (self._anchor() if term.startswith("motion_") else {}) | entry.params
            if isinstance(asset := params.get("asset_cfg"), dict):
                place = f"{source}.params.asset_cfg"
                some = self._select(schema.validate(Selection, asset, place), joints, place)
                params |= {} if some == joints else {"joints": some}
            clip, scale = finite_range(entry.clip), entry.scale
            observations.append(
                {
                    "term": term,
                    "scale": one_if_equal(scale or [1.0]) if isinstance(scale, list) else scale,
                    "clip": clip,
                    "scale_first": bool(clip) and _is_on(group, "scale_first"),
                    "history": max(1, entry.history_length),
                    "params": accepted_params(term, params),
                }
            )
        return observations

    def _anchor(self) -> dict[str, Any]:
        """The body by which Unitree's players follow a motion."""
        bodies = self._facts.bodies
        body = bodies.index(_ANCHOR) if _ANCHOR in bodies else 0
        return {"link": bodies[body], "body": body} if bodies else {}

    def _variants(self, reading: Interpretation, names: TermNames) -> Iterator[Interpretation]:
        """Two terms mean different things to Unitree's exporters."""
        terms, gaits = {term["term"] for term in reading.observations}, [reading]
        if "gait_phase" in terms:
            still = {"still_below": MJLAB_GAIT["still_below"]}
            gaits = [
                _changed(reading, "gait_phase", "gait_phase runs under a command of zero too"),
                _changed(
                    reading, "gait_phase", "gait_phase is zero when the command is", "", **still
                ),
            ]
            if self._facts.is_mjcf and not self._facts.actuated:  # as mjlab's descriptions are
                gaits.reverse()
        yield from gaits
        if "joint_pos" in terms and not names.is_supplied("joint_pos"):
            note = "joint_pos is taken relative to the default pose"
            yield _changed(gaits[0], "joint_pos", note, "joint_pos_rel")


def _is_on(group: dict[str, Any], switch: str) -> bool:
    """In the spellings that Unitree's C++ takes, quoted or not."""
    return str(group.get(switch)).lower() in ("true", "yes", "on", "y", "1")


def _changed(
    reading: Interpretation, name: str, note: str, new_name: str = "", **params: float
) -> Interpretation:
    observations = [
        term | {"term": new_name or name, "params": params | term["params"]}
        if term["term"] == name
        else term
        for term in reading.observations
    ]
    return replace(reading, observations=observations, assumptions=(*reading.assumptions, note))


def _matching(pattern: str, joints: Sequence[str], source: str) -> list[str]:
    try:
        found = [name for name in joints if re.fullmatch(pattern, name)]
    except re.error as error:
        raise InputError(f"{source}: '{pattern}' is no regular expression: {error}") from error
    if not found:
        raise InputError(f"{source}: '{pattern}' matches none of {', '.join(joints)}")
    return found


def _spread(
    action: Action, field: str, joints: list[str], defaults: list[Any], source: str
) -> list[Any]:
    """One value for each joint, from none, one for all, a list, or some by expression."""
    given = getattr(action, field)
    if given is None or given == []:
        return defaults
    if isinstance(given, dict):
        found = {name: given[key] for key in given for name in _matching(key, joints, source)}
        return [found.get(name, default) for name, default in zip(joints, defaults, strict=True)]
    if not isinstance(given, list):
        return [given] * len(joints)
    if len(given) == 1:
        return given * len(joints)
    check_count(given, len(joints), "joint that it drives", source)
    return given
