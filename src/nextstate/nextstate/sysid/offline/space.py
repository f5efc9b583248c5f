"""The coordinates that are searched: zero is the description, and one a plausible error of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nextstate.control.prior import effort_scale
from nextstate.core.arrays import Array, Mask
from nextstate.robot.robot import Robot
from nextstate.sysid.offline import inertias
from nextstate.sysid.offline.families import families
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.support import has_given_gains, is_legged
from nextstate.sysid.offline.torque_balance import TorqueBalance
from nextstate.sysid.offline.windows import FUTURE, PAST

# Positive terms, searched by their logarithm, with its standard deviation before any data.
_FACTORS = {
    "stribeck_speed": 0.7,
    "gain": 0.12,
    "stiffness": 5.0,
    "damping": 5.0,
    "saturation": 10.0,
    "log_stiffness": 0.7,
}
_MOST = {"load_friction": 0.7, "stribeck": 3.0, "lag": PAST / 4, "delay": PAST / 2}
_MASS, _CENTRE, _SHAPE = 0.25, 0.15, 0.15  # deviations: of log mass, and as shares of a body's size
_THINNEST = 0.02  # of a body's size; from no thickness at all, no slope would lead to any
_LEAST_TRAVEL = 0.02  # rad; with less, these terms of a joint stay as they are:
_OF_MOTION = (
    *("rotor_inertia", "coulomb", "viscous", "load_friction", "stribeck", "stribeck_speed"),
    *("stiffness", "damping", "saturation", "lag", "backlash"),
)
_FARTHEST = 12.0  # in any logarithm
# A leg carries no tool, so its links are near their drawings. They alone tell the motors' gain.
_LEG_SHARE = 0.15  # of an arm's deviations
_USUAL_ROTOR = 0.3  # of a leg joint's inertia, where the robot file gives none
_IMU_DELAY = 0.005  # s
_SERVO_TERMS = {"effort": (), "velocity": ("damping",), "position": ("stiffness", "damping")}
_SIGNED = ("bodies", "trunk", "offset", "delay", "imu_delay")

# For some terms, values and deviations in place of the description's. A factor's is of its log.
Anchors = Mapping[str, tuple[Array, Array]]


class Space:
    """Maps coordinates, shape (P,), to parameters that are always physically possible."""

    def __init__(
        self,
        robot: Robot,
        start: Parameters,
        data: Sequence[TorqueBalance],
        anchors: Anchors | None = None,
    ) -> None:
        self.start = start
        self.places = start.slices()
        self._bodies = slice(self.places["trunk"].stop)  # the trunk follows the links
        self.is_legged = is_legged(robot)
        # What gives the motors' strength. Gains that are settings of the drives stay as they are.
        self.motor_terms: tuple[str, ...] = _SERVO_TERMS[start.drive]
        if self.is_legged and (start.drive == "effort" or has_given_gains(robot)):
            self.motor_terms = ("gain",)
        self.owners = _owners(start)
        speed = _rms([part.velocity for part in data]) + 0.02
        acceleration = _rms([part.acceleration for part in data]) + 0.2
        torque = np.maximum(_rms([part.given(start.batch()) for part in data]), effort_scale(robot))
        sizes = body_sizes(robot.dynamics.body_parameters)
        shapes = zip(start.bodies, _THINNEST * sizes, strict=True)
        self._centre = replace(
            start,
            bodies=np.array([inertias.to_coordinates(*shape) for shape in shapes]),
            trunk=inertias.to_coordinates(start.trunk, 0.01) if len(start.trunk) else start.trunk,
            stribeck_speed=0.2 * speed,
            saturation=torque,
        ).vector()
        self._deviation = _deviations(start, sizes, torque, speed, acceleration)
        self.families = families(robot, self.places) if self.is_legged else []
        factors = self.mask(*_FACTORS)
        for family in self.families:
            factors[family.entries], self._deviation[family.entries] = True, 1.0
        if self.is_legged:
            self._deviation[self.places["bodies"]] *= _LEG_SHARE
            rotors = np.where(
                robot.rotor_inertia, robot.rotor_inertia, _USUAL_ROTOR * robot.inertia
            )
            self._centre[self.places["rotor_inertia"]][: len(rotors)] = rotors
        described = self._deviation.copy()
        for term, anchor in (anchors or {}).items():
            self._centre[self.places[term]], self._deviation[self.places[term]] = anchor
        self.narrowing = (
            self._deviation / described
        )  # the share of each deviation that anchors leave
        self._logarithmic = factors & (self._centre > 0)
        self._centre[self._logarithmic] = np.log(self._centre[self._logarithmic])
        self._from_zero = ~(self.mask(*_SIGNED) | factors)
        self.lower, self.upper = self._bounds()
        # Parameters that no joint feels, such as a pendulum's inertia about other axes.
        felt = np.max([np.abs(part.regressor).max(axis=(0, 1)) for part in data], axis=0)
        self.felt = np.ones(len(self._centre), dtype=bool)
        self.felt[self.places["bodies"]] = felt > 1e-9 * felt.max()
        if not self.is_legged:  # whose joints are fitted in families
            # A joint that only twitches by a few counts would be fitted as one that cannot move.
            travel = np.ptp(np.concatenate([part.position[..., 0] for part in data]), axis=0)
            still = np.flatnonzero(travel < _LEAST_TRAVEL * robot.radian)
            for term in _OF_MOTION:
                self.felt[self.places[term]][still] = False

    def mask(self, *terms: str) -> Mask:
        """Which entries of the vector belong to some terms."""
        chosen = np.zeros(len(self._centre), dtype=bool)
        for term in terms:
            chosen[self.places[term]] = True
        return chosen

    def values(self, coordinates: Array) -> Array:
        """The parameter vector at some coordinates."""
        values = self._raw(coordinates)
        values[(coordinates <= self.lower) & self._from_zero] = 0.0  # not a rounding error below
        values[self._logarithmic] = np.exp(values[self._logarithmic])
        values[self._bodies] = inertias.to_bodies(values[self._bodies].reshape(-1, 10)).ravel()
        return np.asarray(values)

    def coordinate(self, index: int, value: float) -> float:
        """The coordinate at which an entry, not a body's, has a value."""
        raw = np.log(value) if self._logarithmic[index] else value
        found = (raw - self._centre[index]) / self._deviation[index]
        return float(np.clip(found, self.lower[index], self.upper[index]))

    def interval(self, index: int, value: float, margin: float) -> list[float]:
        """A margin around the value of an entry, not a body's, within what is possible."""
        if self._logarithmic[index]:
            factor = float(np.exp(min(margin / value, _FARTHEST)))
            return [value / factor, value * factor]
        least = self._centre[index] + self._deviation[index] * self.lower[index]
        return [max(value - margin, round(least, 12) + 0.0), value + margin]

    def slopes(self, coordinates: Array) -> Array:
        """The derivative of ``values``, shape (P, P)."""
        raw = self._raw(coordinates)
        slopes = np.diag(self._deviation * np.exp(raw * self._logarithmic))
        bodies, nudges = raw[self._bodies].reshape(-1, 1, 10), 1e-6 * np.eye(10)
        blocks = (inertias.to_bodies(bodies + nudges) - inertias.to_bodies(bodies - nudges)) / 2e-6
        for body, block in enumerate(blocks):
            own = slice(10 * body, 10 * body + 10)
            slopes[own, own] = block.T * self._deviation[own]
        for family in self.families:
            block = np.exp(raw[family.entries, None]) * family.slopes(coordinates)
            slopes[np.ix_(family.entries, family.entries)] = block
        return slopes

    def nudges(self, values: Array) -> Array:
        """Changes of each entry that are small enough for a derivative, shape (P,)."""
        nudges = np.where(self._logarithmic, values, self._deviation)
        bodies = values[self._bodies].reshape(-1, 10)
        moment = bodies[:, [4, 6, 9]].sum(axis=1, keepdims=True)
        powers = np.array([0, *[0.5] * 3, *[1] * 6])
        nudges[self._bodies] = (bodies[:, :1] * (moment / bodies[:, :1]) ** powers).ravel()
        return np.asarray(1e-5 * nudges)

    def _raw(self, coordinates: Array) -> Array:
        """The values, but for logarithms and the bodies' own coordinates."""
        raw = self._centre + self._deviation * coordinates
        for family in self.families:
            changes = np.clip(family.changes(coordinates), -_FARTHEST, _FARTHEST)
            raw[family.entries] = self._centre[family.entries] + changes
        return np.asarray(raw)

    def _bounds(self) -> tuple[Array, Array]:
        lower, upper = np.zeros(len(self._centre)), np.full(len(self._centre), np.inf)
        lower[self.mask(*_SIGNED)] = -np.inf
        lower[self.places["delay"]] = -FUTURE / 2
        for term, most in _MOST.items():
            upper[self.places[term]] = most
        logarithms = self._logarithmic.copy()
        logarithms[self._bodies][::10] = True
        lower[logarithms] = self._centre[logarithms] - _FARTHEST
        upper[logarithms] = self._centre[logarithms] + _FARTHEST
        return (lower - self._centre) / self._deviation, (upper - self._centre) / self._deviation


def body_sizes(bodies: Array) -> Array:
    """A length (m) for each body: its own mass's reach, or the robot's usual one if more."""
    reach = np.sqrt(bodies[:, [4, 6, 9]].sum(axis=1) / (2 * bodies[:, 0]))
    return np.asarray(np.maximum(reach, max(0.7 * reach.mean(), 0.01)))


def _owners(start: Parameters) -> NDArray[np.intp]:
    """The joint that each entry of the vector acts on first, or -1 for one that acts on several."""
    count, owners = len(start.bodies), np.full(len(start.vector()), -1)
    for term, place in start.slices().items():
        if term not in ("trunk", "delay", "log_stiffness", "imu_delay"):
            own = np.repeat(np.arange(count), 10 if term == "bodies" else 1)
            owners[place.start : place.start + len(own)] = own
    return owners


def _deviations(
    start: Parameters, sizes: Array, torque: Array, speed: Array, acceleration: Array
) -> Array:
    """Joint terms may each account for about all the torque; bodies stay near the description."""
    one, spread = np.ones_like(torque), np.abs(start.axes) / np.abs(start.axes).sum(1)[:, None]
    shapes = body_sizes(start.bodies)  # more than ``sizes`` where links stand in for rotors
    reach = body_sizes(start.trunk[None]) if len(start.trunk) else start.trunk
    deviations = replace(
        start,
        bodies=np.column_stack([_MASS * one, *[_CENTRE * sizes] * 3, *[_SHAPE * shapes] * 6]),
        # A load may ride anywhere on the trunk.
        trunk=np.r_[2 * _MASS + 0 * reach, np.repeat(2 * _CENTRE * reach, 9)],
        imu_delay=np.array([_IMU_DELAY]),
        rotor_inertia=start.rotor_inertia + spread @ (0.5 * torque / acceleration),
        coulomb=start.coulomb + spread @ torque,
        viscous=start.viscous + spread @ (torque / speed),
        load_friction=0.2 * one,
        stribeck=0.5 * one,
        offset=0.2 * torque,
        lag=0.02 * one,
        delay=np.array([0.03]),
        backlash=0.01 * one,
    ).vector()
    for term, deviation in _FACTORS.items():
        deviations[start.slices()[term]] = deviation
    return deviations


def _rms(parts: list[Array]) -> Array:
    return np.asarray(np.sqrt(np.mean(np.concatenate(parts)[..., 0] ** 2, axis=0)))
