"""Limits, home, servo gains and rotor inertia for joints whose description lacks them."""

import numpy as np

from nextstate.arrays import Array
from nextstate.robot import urdf
from nextstate.robot.description import Description
from nextstate.robot.dynamics import Dynamics
from nextstate.robot.mjcf import JointHints
from nextstate.robot.spec import CommandKind, JointSpec
from nextstate.robot.urdf import Notes
from nextstate.robot.urdf_simulation import joint_range
from nextstate.robot.xml_reader import parse_xml

_NO_RANGE = 1e3  # rad or m; vendors write numbers like 999999 for "no limit"
_NO_LIMIT = 1e6  # likewise for effort and velocity
_POSES = 16
_HEADROOM = 2.0  # of a guessed effort limit over what brisk motion takes
_SERVO_BANDWIDTH = 20.0  # rad/s


def describe_joints(
    description: Description, kind: CommandKind, period: float, notes: Notes
) -> list[JointSpec]:
    """The robot file's entry for each independent joint. ``period`` is the control tick in s."""
    joints = _Joints(description, notes)
    stiffness, damping = joints.servo_gains(kind)
    rotor_inertia = joints.rotor_inertia(stiffness, damping, period)
    bounded = np.isfinite(joints.upper - joints.lower)
    return [
        JointSpec(
            name=name,
            lower=joints.lower[i] if bounded[i] else None,
            upper=joints.upper[i] if bounded[i] else None,
            max_velocity=joints.max_velocity[i],
            max_effort=joints.max_effort[i],
            home=joints.home[i],
            rotor_inertia=rotor_inertia[i],
            stiffness=stiffness[i] or None,
            damping=damping[i] or None,
        )
        for i, name in enumerate(description.joints)
    ]


def _rounded(values: Array, digits: int = 2) -> Array:
    """A guess should not look like a measurement."""
    return np.array([float(f"{value:.{digits}g}") for value in values])


class _Joints:
    """Arrays of shape (J,): the description's values where it has them, and guesses elsewhere."""

    def __init__(self, description: Description, notes: Notes) -> None:
        self._names = description.joints
        self._notes = notes
        self._hints = [description.hints.get(name, JointHints()) for name in self._names]
        by_name = urdf.by_name(parse_xml(description.urdf, description.path), "joint")
        self._elements = [by_name[name] for name in self._names]
        self._slides = np.array([joint.get("type") == "prismatic" for joint in self._elements])
        self._stride = np.where(self._slides, 0.1, 0.6)  # m or rad of an ordinary movement
        ranges = np.array([joint_range(joint) for joint in self._elements])
        unbounded = np.abs(ranges).min(axis=1) >= _NO_RANGE
        self.lower = np.where(unbounded, -np.inf, ranges[:, 0])
        self.upper = np.where(unbounded, np.inf, ranges[:, 1])
        self.home = self._choose_home()
        self._dynamics = Dynamics(
            description.simulation_urdf(self._names), self._names, self._hint("rotor_inertia")
        )
        self._measure_bodies()
        self.max_velocity = self._limit("velocity", 5 * self._stride)
        self.max_effort = self._limit("effort", _HEADROOM * self._brisk_effort())
        weak = np.abs(self._dynamics.gravity(self.home)) > self.max_effort
        self._note("The effort limit cannot hold the home pose, so check it and the masses", weak)

    def servo_gains(self, kind: CommandKind) -> tuple[Array, Array]:
        """Stiffness and damping; zero where this kind of command has none."""
        zero = np.zeros(len(self._names))
        if kind == "effort":
            return zero, zero
        # Critically damped, and stiff enough to sag by little under gravity.
        stiffness = np.maximum(
            self._heaviest * _SERVO_BANDWIDTH**2, self._brisk_effort() / (0.25 * self._stride)
        )
        if kind == "position":
            stiffness = self._or_guess("stiffness", self._hint("stiffness"), stiffness)
        damping = 2 * np.sqrt(stiffness * self._heaviest)
        damping = self._or_guess("damping", self._hint("damping"), damping)
        return (stiffness if kind == "position" else zero), damping

    def rotor_inertia(self, stiffness: Array, damping: Array, period: float) -> Array:
        """The description's, raised where a joint is too light to control or simulate."""
        # In one tick, 1 % of the effort limit should change the speed by under 10 % of its limit.
        # Placeholder limits would ask for any amount, so the heaviest joint's inertia caps it.
        controllable = 0.1 * self.max_effort * period / self.max_velocity
        controllable = np.minimum(controllable, self._heaviest.max())
        # Engines integrate damping and springs explicitly, in steps of a part of the tick.
        step = period / 4
        stable = (self._dynamics.damping + damping) * step + stiffness * step**2
        needed = np.maximum(controllable, stable)
        light = self._lightest < needed
        self._note(
            f"rotor_inertia was added to joints too light to control at {1 / period:g} Hz", light
        )
        given = self._hint("rotor_inertia")
        return np.where(light, _rounded(given + needed), given)

    def _choose_home(self) -> Array:
        """The description's home or zero, moved away from the limits to leave room to move."""
        wanted = self._hint("home")
        margin = np.minimum(self._stride, (self.upper - self.lower) / 2)
        stated = np.array([hint.home is not None for hint in self._hints])
        margin = np.where(stated, margin / 4, margin)
        home = np.clip(wanted, self.lower + margin, self.upper - margin)
        moved = home != wanted
        self._note("home is zero, or the MJCF keyframe, but was moved clear of a limit for", moved)
        return np.clip(np.where(moved, _rounded(home, 3), home), self.lower, self.upper)

    def _measure_bodies(self) -> None:
        """The extremes of inertia and gravity over poses around home."""
        spread = np.random.default_rng(0).uniform(-2, 2, (_POSES, len(self._names))) * self._stride
        poses = np.clip([self.home, *(self.home + spread)], self.lower, self.upper)
        matrices = np.array([self._dynamics.mass_matrix(pose) for pose in poses])
        matrices += 1e-12 * np.eye(len(self._names))  # two joints may share one axis
        self._heaviest: Array = np.einsum("pjj->pj", matrices).max(axis=0)
        # What a joint feels while all the others are free to give way.
        self._lightest: Array = 1 / np.einsum("pjj->pj", np.linalg.inv(matrices)).max(axis=0)
        self._weight: Array = np.abs([self._dynamics.gravity(pose) for pose in poses]).max(axis=0)

    def _brisk_effort(self) -> Array:
        speed = np.minimum(self.max_velocity, 5 * self._stride)
        friction = self._dynamics.damping * speed + self._dynamics.dry_friction
        return self._weight + self._heaviest * 30 * self._stride + friction

    def _limit(self, name: str, guess: Array) -> Array:
        given = np.array([urdf.number(joint.find("limit"), name) for joint in self._elements])
        return self._or_guess(f"max_{name}", np.where(given < _NO_LIMIT, given, 0.0), guess)

    def _or_guess(self, field: str, given: Array, guess: Array) -> Array:
        self._note(f"{field} is not in the description, and is a guess for", given <= 0)
        return np.where(given > 0, given, _rounded(guess))

    def _hint(self, field: str) -> Array:
        return np.array([getattr(hint, field) or 0.0 for hint in self._hints])

    def _note(self, assumption: str, applies: Array) -> None:
        if applies.any():
            self._notes.add(assumption, *(self._names[i] for i in np.flatnonzero(applies)))
