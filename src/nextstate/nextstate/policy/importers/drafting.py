"""A robot file's fields from a reading and a description, with what neither of them gives."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from nextstate.policy.importers.facts import Facts
from nextstate.policy.importers.onnx_file import COPY
from nextstate.policy.importers.reading import Interpretation, value_at
from nextstate.robot.description import urdf
from nextstate.robot.description.description import Description
from nextstate.robot.description.mjcf import JointHints
from nextstate.robot.description.urdf import Notes
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.description.urdf_simulation import joint_range
from nextstate.robot.description.xml_reader import parse_xml
from nextstate.robot.drafting.joint_defaults import describe_joints

_USUAL_STEP = 0.005  # s, of mjlab and Isaac Lab
_NO_LIMIT = 1e5  # vendors write numbers like 999999
_NO_GAIN = 1e-3  # robot files need positive gains
_LEG_SPEED = 50.0  # rad/s; footfalls drive joints well past their motors' rated speed
# mjlab tunes servos to 10 Hz on the rotor alone, and a unit action to a quarter of the torque.
_SERVO_FREQUENCY = 2 * math.pi * 10  # rad/s
_FULL_TORQUE_ACTION = 4.0
_STIFFNESS_PER_KG = 1.6  # N m/rad, and
_DAMPING_TIME = 0.03  # s: about what walkers of 10 to 50 kg are trained with
_BASE_TERMS = ("base_", "projected_gravity", "heading", "motion_anchor")


def draft(
    reading: Interpretation, description: Description, facts: Facts, notes: Notes
) -> dict[str, Any]:
    """Every field but ``description``."""
    terms = [term["term"] for term in reading.observations]
    floats = description.floating_base or any(term.startswith(_BASE_TERMS) for term in terms)
    order = reading.command_order or [name for name in description.joints if name in reading.joints]
    if locked := [name for name in description.joints if name not in (*order, *facts.base_joints)]:
        notes.add("Joints that the policy does not know are locked", *locked)
    joints = _Joints(reading, replace(description, floating_base=floats), facts, notes)
    entries = joints.of_walker() if floats else joints.of_arm()
    simulation: dict[str, Any] = {}
    if floats and not facts.states_step:
        simulation["physics_step"] = _USUAL_STEP
    if facts.is_mjcf and not floats:
        simulation["engine"] = "mujoco"
    task = dict(reading.task) if floats else {"kind": "reach"}
    if floats and "motion_command" in terms:
        task = dict.fromkeys(("forward", "sideways", "turning"), (0.0, 0.0))
    fields = {
        "name": parse_xml(description.urdf, description.path).attrib["name"],
        "floating_base": floats,
        "simulation": simulation,
        "rate": reading.rate,
        "command": {"kind": reading.kind, "topic": f"forward_{reading.kind}_controller/commands"},
        "joints": [entries[name] for name in order],
        "safety": {"fallback": "damp" if floats else "hold"},
        "policy": {
            "kind": "onnx",
            "file": COPY,
            "joints": reading.joints,
            "default_pose": [joints.pose[name] for name in reading.joints],
            "observations": reading.observations,
            "stack": reading.stack,
            "history_order": reading.history_order,
            "action": reading.action,
        },
        "task": task,
    }
    return fields | {key: fields.get(key, {}) | part for key, part in reading.sections.items()}


def without_gains(reading: Interpretation, description: Description) -> list[str]:
    """The joints with a position servo whose stiffness neither file gives."""
    return [
        name
        for index, name in enumerate(reading.joints)
        if reading.kind == "position"
        and value_at(reading.stiffness, index) is None
        and not description.hints.get(name, JointHints()).stiffness
    ]


class _Joints:
    """The export's values come first, then the description's, then guesses."""

    def __init__(
        self, reading: Interpretation, description: Description, facts: Facts, notes: Notes
    ) -> None:
        self._reading, self._description, self._facts = reading, description, facts
        self._notes = notes
        self._root = parse_xml(description.urdf, description.path)
        self._elements = urdf.by_name(self._root, "joint")
        self._hints = {name: self._stated(i, name) for i, name in enumerate(reading.joints)}
        self.pose = {name: hints.home or 0.0 for name, hints in self._hints.items()}
        if unplaced := [name for name, hints in self._hints.items() if hints.home is None]:
            some = unplaced if len(unplaced) < len(self._hints) else []
            notes.add("Neither file gives a default pose, so it is zero", *some)

    def of_arm(self) -> dict[str, dict[str, Any]]:
        """The entries that ``init`` would write, around the policy's pose and gains."""
        description = replace(self._description, joints=tuple(self._hints), hints=self._hints)
        period, guessed = min(1 / self._reading.rate, _USUAL_STEP), Notes()
        joints, _ = describe_joints(description, self._reading.kind, period, guessed)
        for line in guessed.lines():
            if not line.startswith(("home", "policy.", "The task")):  # which are the tracker's
                self._notes.add(line.removesuffix("."))
        entries = {joint.name: joint.model_dump() | self._place(joint.name) for joint in joints}
        for name, entry in entries.items():
            entry["max_effort"] = self._max_effort(name) or entry["max_effort"]
        return entries

    def of_walker(self) -> dict[str, dict[str, Any]]:
        """Entries with a motor for each joint, whatever the description has."""
        mass = sum(Inertial.of(link).mass for link in self._root.findall("link"))
        driven = self._reading.action.get("joints") or self._reading.joints
        scales = np.abs(np.resize(self._reading.action["scale"], len(driven)))
        reach = dict(zip(driven, (_FULL_TORQUE_ACTION * scales).tolist(), strict=True))
        return {name: self._leg_entry(name, mass, reach.get(name, 1.0)) for name in self._hints}

    def _leg_entry(self, name: str, mass: float, reach: float) -> dict[str, Any]:
        """``reach`` is the command, from the default pose, at which a guessed motor saturates."""
        hints, kind = self._hints[name], self._reading.kind
        entry: dict[str, Any] = {"name": name, **self._place(name)}
        stiffness = hints.stiffness or self._reading.gain_factor * _STIFFNESS_PER_KG * mass
        gain = 1.0
        if kind != "effort":
            gain = entry["damping"] = hints.damping or self._guess(
                "damping", name, _DAMPING_TIME * stiffness
            )
        if kind == "position":
            gain = entry["stiffness"] = hints.stiffness or self._guess("stiffness", name, stiffness)
        entry["max_velocity"] = max(2 * self._limit(name, "velocity"), _LEG_SPEED)
        entry["max_effort"] = self._max_effort(name) or self._guess(
            "max_effort", name, max(gain * reach, _NO_GAIN)
        )
        entry["rotor_inertia"] = hints.rotor_inertia
        if not hints.rotor_inertia and not self._facts.actuated:  # its trainer added the motors
            rotor = stiffness / _SERVO_FREQUENCY**2
            entry["rotor_inertia"] = self._guess("rotor_inertia", name, rotor)
        return entry

    def _stated(self, index: int, name: str) -> JointHints:
        reading, hints = self._reading, self._description.hints.get(name, JointHints())
        damping = hints.damping
        if hints.stiffness and not damping:  # such files damp their servos in the joint
            passive = urdf.number(self._elements[name].find("dynamics"), "damping")
            is_moved = self._description.floating_base  # a scene takes it out of the joint
            damping = max(passive * is_moved, _NO_GAIN)
        if (given := value_at(reading.damping, index)) is not None:
            damping = given or damping or _NO_GAIN
        stiffness = hints.stiffness
        if (given := value_at(reading.stiffness, index)) is not None:
            stiffness = given or _NO_GAIN
        home = hints.home if (given := value_at(reading.default_pose, index)) is None else given
        rotor = value_at(reading.rotor_inertia, index) or hints.rotor_inertia
        return replace(hints, stiffness=stiffness, damping=damping, home=home, rotor_inertia=rotor)

    def _max_effort(self, name: str) -> float:
        """The training's limit, unless the description's motor is weaker. Zero if unknown."""
        trained = value_at(self._reading.max_effort, self._reading.joints.index(name)) or 0.0
        trained, rated = trained if trained < _NO_LIMIT else 0.0, self._limit(name, "effort")
        if 0 < rated < trained and self._reading.kind != "effort":
            self._notes.add("max_effort is the description's, which is below the export's", name)
            return rated
        return trained or rated

    def _place(self, name: str) -> dict[str, float | None]:
        lower, upper = joint_range(self._elements[name])
        if lower <= -_NO_LIMIT and upper >= _NO_LIMIT:
            return {"lower": None, "upper": None, "home": self.pose[name]}
        return {"lower": lower, "upper": upper, "home": min(max(self.pose[name], lower), upper)}

    def _limit(self, name: str, which: str) -> float:
        given = urdf.number(self._elements[name].find("limit"), which)
        return given if 0 < given < _NO_LIMIT else 0.0

    def _guess(self, field: str, name: str, value: float) -> float:
        self._notes.add(f"{field} is in neither file, and is a guess for", name)
        return float(f"{value:.3g}")
