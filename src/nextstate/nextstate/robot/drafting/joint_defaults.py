"""Limits, home, servo gains and rotor inertia for joints whose description lacks them."""

from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from nextstate.core.arrays import Array
from nextstate.robot.description import urdf
from nextstate.robot.description.description import Description
from nextstate.robot.description.mjcf import JointHints
from nextstate.robot.description.urdf import Notes
from nextstate.robot.description.urdf_simulation import joint_range
from nextstate.robot.description.xml_reader import parse_xml
from nextstate.robot.dynamics import Dynamics
from nextstate.robot.spec.policy import PolicySpec
from nextstate.robot.spec.robot import CommandKind, JointSpec

_NO_RANGE = 1e3  # rad or m; vendors write numbers like 999999 for "no limit"
_NO_LIMIT = 1e6  # likewise for effort and velocity
_POSES = 16
_HEADROOM = 2.0  # of a guessed effort limit over what brisk motion takes
_TASK_LOAD = 0.8  # share of the effort limit that the task may use
_HOME_LOAD = 0.3  # and that a home pose should, when it has to be searched for
_GENTLE_TURN, _GENTLE_SLIDE = 1.5, 0.5  # rad/s and m/s
_GEAR_FRICTION, _STUCK_ERROR = 0.005, 0.2  # of the effort limit; of an ordinary movement
_SERVO_BANDWIDTH = 20.0  # rad/s


def describe_joints(
    description: Description, kind: CommandKind, period: float, notes: Notes, gently: bool = False
) -> tuple[list[JointSpec], PolicySpec]:
    """Each independent joint's entry, and a task within their strength. ``period`` is in s."""
    joints = _Joints(description, notes)
    joints.make_controllable(period)
    stiffness, damping = joints.servo_gains(kind)
    joints.make_stable(stiffness, damping, period)
    if gently:
        joints.slow_down()
    if kind == "effort":
        joints.note_softness()
    bounded = np.isfinite(joints.upper - joints.lower)
    entries = [
        JointSpec(
            name=name,
            lower=joints.lower[i] if bounded[i] else None,
            upper=joints.upper[i] if bounded[i] else None,
            max_velocity=joints.max_velocity[i],
            max_effort=joints.max_effort[i],
            home=joints.home[i],
            rotor_inertia=joints.rotor_inertia[i],
            stiffness=stiffness[i] or None,
            damping=damping[i] or None,
        )
        for i, name in enumerate(description.joints)
    ]
    return entries, joints.task()


def _rounded(values: Array, digits: int = 2) -> Array:
    """A guess should not look like a measurement."""
    return np.array([float(f"{value:.{digits}g}") for value in values])


def _working_range(joint: Element) -> tuple[float, float]:
    """The joint's range, narrowed to the soft limits at which its controller steps in."""
    lower, upper = joint_range(joint)
    soft = joint.find("safety_controller")
    soft_lower = max(lower, urdf.number(soft, "soft_lower_limit", lower))
    soft_upper = min(upper, urdf.number(soft, "soft_upper_limit", upper))
    return (soft_lower, soft_upper) if soft_lower < soft_upper else (lower, upper)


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
        ranges = np.array([_working_range(joint) for joint in self._elements])
        unbounded = (ranges[:, 0] <= -_NO_RANGE) & (ranges[:, 1] >= _NO_RANGE)
        self.lower = np.where(unbounded, -np.inf, ranges[:, 0])
        self.upper = np.where(unbounded, np.inf, ranges[:, 1])
        self.home = self._choose_home()
        self.rotor_inertia = self._hint("rotor_inertia")
        text = description.simulation_urdf(self._names)
        self._dynamics = Dynamics(text, self._names, self.rotor_inertia)
        self._measure_bodies()
        self.max_velocity = self._limit("velocity", 5 * self._stride)
        self.max_effort = self._limit("effort", _HEADROOM * self._brisk_effort())
        self._relieve_home()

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

    def make_controllable(self, period: float) -> None:
        """A tick at 1 % of the effort limit should change the speed by under 10 % of its limit."""
        needed = 0.1 * self.max_effort * period / self.max_velocity
        # Placeholder limits would ask for any amount, so the heaviest joint's inertia caps it.
        self._add_rotors(np.minimum(needed, self._heaviest.max()), period)

    def make_stable(self, stiffness: Array, damping: Array, period: float) -> None:
        """Engines integrate damping and servos explicitly, in steps of a part of the tick."""
        step = period / (10 if damping.any() else 4)
        self._add_rotors((self._dynamics.damping + damping) * step + stiffness * step**2, period)

    def _add_rotors(self, needed: Array, period: float) -> None:
        light = self._lightest < needed
        self._note(
            f"rotor_inertia was added to joints too light to control at {1 / period:g} Hz", light
        )
        given = self.rotor_inertia
        self.rotor_inertia = np.where(light, _rounded(given + needed), given)
        self._dynamics.rotor_inertia = self.rotor_inertia
        self._measure_bodies()

    def note_softness(self) -> None:
        """The tracker's stiffness follows the inertia, which on a geared joint is the rotor's."""
        stiffness = self._lightest * PolicySpec().bandwidth ** 2
        is_soft = stiffness * _STUCK_ERROR * self._stride < _GEAR_FRICTION * self.max_effort
        self._note(
            "The tracker may be too soft to overcome friction. If they are geared, give the "
            "rotor_inertia (motor's times ratio squared) of",
            is_soft & (self._hint("rotor_inertia") == 0),
        )

    def slow_down(self) -> None:
        """A description's speeds are the most that the drives can do, which is no first setting."""
        gentle = np.where(self._slides, _GENTLE_SLIDE, _GENTLE_TURN)
        self._note(
            "max_velocity was lowered to a gentle speed, which you may raise, for",
            self.max_velocity > gentle,
        )
        self.max_velocity = np.minimum(self.max_velocity, gentle)

    def task(self) -> PolicySpec:
        """The default task, halved until the effort limits leave room to correct errors."""
        default = PolicySpec()
        room = np.minimum(self.home - self.lower, self.upper - self.home)
        pace = np.pi * default.frequency  # rad/s, the middle of the task's band
        shares = np.random.default_rng(0).uniform(-1, 1, (4 * _POSES, 3, len(self._names)))
        for amplitude in default.amplitude / 2.0 ** np.arange(5):
            size = np.minimum(amplitude, 0.8 * room)
            speed = np.minimum(size * pace, self.max_velocity / 2)
            motions = shares * [size, speed, speed * pace]
            efforts = [self._dynamics.inverse(self.home + q, v, a) for q, v, a in motions]
            strained = np.abs(efforts).max(axis=0) > _TASK_LOAD * self.max_effort
            if not strained.any():
                break
            self._note("policy.amplitude was lowered for the effort limit of", strained)
        self._note("The task still strains these joints, so check max_effort and masses", strained)
        return PolicySpec(amplitude=float(amplitude))

    def _relieve_home(self) -> None:
        """Where motors cannot hold home, as on counterbalanced arms, find a pose that they can."""

        def overload(pose: Array) -> Array:
            load = np.abs(self._dynamics.gravity(pose)) / self.max_effort
            return np.asarray(np.maximum(load - _HOME_LOAD, 0.0))

        if overload(self.home).max() <= _TASK_LOAD - _HOME_LOAD:
            return
        from scipy.optimize import least_squares

        start, margin = self.home, self._margin() / 4
        # A level arm is at the peak of its load, where no slope shows the way down.
        nudges = np.random.default_rng(0).uniform(-1, 1, (4, len(start))) * margin
        bounds = (self.lower + margin, self.upper - margin)
        fits = [
            least_squares(
                lambda pose: np.concatenate([overload(pose), 0.02 * (pose - start) / self._stride]),
                np.clip(start + nudge, *bounds),
                bounds=bounds,
                max_nfev=30,
            )
            for nudge in nudges
        ]
        found = min(fits, key=lambda fit: fit.cost).x
        bearable = overload(found) + 0.02
        for joint in range(len(start)):  # take back each move that did not help
            back = np.where(np.arange(len(start)) == joint, start, found)
            found = back if np.all(overload(back) <= bearable) else found
        moved = found != start
        self.home = np.clip(np.where(moved, _rounded(found, 3), start), self.lower, self.upper)
        self._note("home was moved to where the effort limits can hold it, for", moved)

    def _margin(self) -> Array:
        return np.asarray(np.minimum(self._stride, (self.upper - self.lower) / 2))

    def _choose_home(self) -> Array:
        """The description's home or zero, moved away from the limits to leave room to move."""
        wanted = self._hint("home")
        stated = np.array([hint.home is not None for hint in self._hints])
        margin = self._margin() / np.where(stated, 4, 1)
        home = np.clip(wanted, self.lower + margin, self.upper - margin)
        moved = home != wanted
        self._note("home was moved clear of a limit for", moved)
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
        acceleration = 30 * self._stride  # rad/s^2 or m/s^2
        return np.asarray(self._weight + self._heaviest * acceleration + friction)

    def _limit(self, name: str, guess: Array) -> Array:
        given = np.array([urdf.number(joint.find("limit"), name) for joint in self._elements])
        return self._or_guess(f"max_{name}", np.where(given < _NO_LIMIT, given, 0.0), guess)

    def _or_guess(self, field: str, given: Array, guess: Array) -> Array:
        self._note(f"{field} is not in the description, and is a guess for", given <= 0)
        return np.where(given > 0, given, _rounded(guess))

    def _hint(self, field: str) -> Array:
        return np.array([getattr(hint, field) or 0.0 for hint in self._hints])

    def _note(self, assumption: str, applies: NDArray[np.bool_]) -> None:
        if applies.any():
            self._notes.add(assumption, *(self._names[i] for i in np.flatnonzero(applies)))
