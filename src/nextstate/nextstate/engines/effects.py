"""The effects that a reality gap is made of. Each changes the conditions of one tick."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from nextstate.arrays import Array
from nextstate.engines.engine import EffortLaw, Load
from nextstate.errors import InputError
from nextstate.robot.robot import Robot
from nextstate.schema import Schema
from nextstate.ticks import State

# One number for all joints, a list in the robot file's order, or numbers by joint name.
PerJoint = float | list[float] | dict[str, float]
Point = tuple[float, float, float]


@dataclass
class Conditions:
    """How the target differs from its description right now. Arrays have shape (J,)."""

    robot: Robot
    time: float  # s since the reset
    loads: list[Load] = field(default_factory=list)
    outside_efforts: list[EffortLaw] = field(default_factory=list)
    rotor_inertia: Array | None = None
    gravity: Point = (0.0, 0.0, -9.81)
    delay: float = 0.0  # s
    lag: float = 0.0  # s

    def __post_init__(self) -> None:
        zero = np.zeros(len(self.robot.joints))
        self.motor_gain: Array = zero + 1.0
        self.dry_friction: Array = zero
        self.position_offset: Array = zero
        self.position_noise: Array = zero
        self.velocity_noise: Array = zero

    def spread(self, value: PerJoint, name: str, rest: float = 0.0, signed: bool = False) -> Array:
        """A per-joint setting as an array. Joints that it does not name get ``rest``."""
        joints = self.robot.joints
        if isinstance(value, dict):
            if unknown := sorted(set(value) - set(joints)):
                raise InputError(f"{name}: no joint '{unknown[0]}'. Accepted: {', '.join(joints)}")
            value = [value.get(joint, rest) for joint in joints]
        if isinstance(value, list) and len(value) != len(joints):
            raise InputError(f"{name}: got {len(value)} values. Accepted: one, or {len(joints)}")
        values = np.zeros(len(joints)) + value
        if not signed and values.min() < 0:
            raise InputError(f"{name}: got {values.min()}. Accepted: zero or more")
        return values

    def link(self, name: str | None) -> str:
        """A checked link name; None stands for the link that carries loads."""
        if name is None:
            return self.robot.payload_link
        self.robot.locate_link(name, "link")
        return name


class Effect(Schema):
    """One difference between source and target, present from ``start`` until ``end`` (s)."""

    start: NonNegativeFloat = 0.0
    end: PositiveFloat | None = None

    @model_validator(mode="after")
    def _check_times(self) -> "Effect":
        if self.end is not None and self.end <= self.start:
            raise ValueError(f"end ({self.end}) must come after start ({self.start})")
        return self

    def is_active(self, time: float) -> bool:
        """Whether it acts at a time since the reset."""
        return self.start <= time < (self.end or math.inf)

    def apply(self, now: Conditions) -> None:
        """Add this effect to the conditions."""
        raise NotImplementedError


class Payload(Effect):
    """A point mass on a link."""

    kind: Literal["payload"] = "payload"
    mass: PositiveFloat
    link: str | None = None
    offset: Point = (0.0, 0.0, 0.1)

    def apply(self, now: Conditions) -> None:
        now.loads.append(Load(now.link(self.link), self.mass, self.offset))


class MotorGain(Effect):
    """Motors give a share of the torque asked for."""

    kind: Literal["motor_gain"] = "motor_gain"
    gain: PerJoint

    def apply(self, now: Conditions) -> None:
        now.motor_gain = now.motor_gain * now.spread(self.gain, "gain", rest=1.0)


class ThermalDrift(Effect):
    """Motors weaken toward ``gain`` as they warm up."""

    kind: Literal["thermal_drift"] = "thermal_drift"
    gain: PerJoint
    time_constant: PositiveFloat

    def apply(self, now: Conditions) -> None:
        warmth = -math.expm1((self.start - now.time) / self.time_constant)
        final = now.spread(self.gain, "gain", rest=1.0)
        now.motor_gain = now.motor_gain * (1.0 + warmth * (final - 1.0))


class Friction(Effect):
    """Dry friction (N m), which sticks, and viscous friction (N m s/rad)."""

    kind: Literal["friction"] = "friction"
    dry: PerJoint = 0.0
    viscous: PerJoint = 0.0

    def apply(self, now: Conditions) -> None:
        now.dry_friction = now.dry_friction + now.spread(self.dry, "dry")
        viscous = now.spread(self.viscous, "viscous")
        if viscous.any():
            now.outside_efforts.append(lambda state: -viscous * state.velocity)


class RotorInertia(Effect):
    """Rotor inertias (kg m^2) in place of the robot file's."""

    kind: Literal["rotor_inertia"] = "rotor_inertia"
    inertia: PerJoint

    def apply(self, now: Conditions) -> None:
        given = now.spread(self.inertia, "inertia", rest=math.nan)
        now.rotor_inertia = np.where(np.isnan(given), now.robot.rotor_inertia, given)


class Gravity(Effect):
    """Another gravity vector (m/s^2), as from a tilted base."""

    kind: Literal["gravity"] = "gravity"
    vector: Point

    def apply(self, now: Conditions) -> None:
        now.gravity = self.vector


class Delay(Effect):
    """Commands reach the motors late."""

    kind: Literal["delay"] = "delay"
    seconds: float = Field(ge=0.0, le=1.0)

    def apply(self, now: Conditions) -> None:
        now.delay += self.seconds


class Lag(Effect):
    """Motors follow their command with a first-order lag."""

    kind: Literal["lag"] = "lag"
    time_constant: NonNegativeFloat

    def apply(self, now: Conditions) -> None:
        now.lag += self.time_constant


class SensorNoise(Effect):
    """White noise on the measurements, as standard deviations."""

    kind: Literal["sensor_noise"] = "sensor_noise"
    position: PerJoint = 0.0
    velocity: PerJoint = 0.0

    def apply(self, now: Conditions) -> None:
        now.position_noise = np.hypot(now.position_noise, now.spread(self.position, "position"))
        now.velocity_noise = np.hypot(now.velocity_noise, now.spread(self.velocity, "velocity"))


class EncoderOffset(Effect):
    """Measured positions are off by a constant."""

    kind: Literal["encoder_offset"] = "encoder_offset"
    offset: PerJoint

    def apply(self, now: Conditions) -> None:
        now.position_offset = now.position_offset + now.spread(self.offset, "offset", signed=True)


class Cable(Effect):
    """An elastic cable that runs over several joints, and is slack until they pull it taut."""

    kind: Literal["cable"] = "cable"
    radius: PerJoint  # m of cable that a radian of each joint takes up
    stiffness: PositiveFloat  # N/m
    slack: float = 0.0  # m to spare in the home pose

    def apply(self, now: Conditions) -> None:
        radius = now.spread(self.radius, "radius", signed=True)
        length = float(radius @ now.robot.home) + self.slack

        def pull(state: State) -> Array:
            return -self.stiffness * max(float(radius @ state.position) - length, 0.0) * radius

        now.outside_efforts.append(pull)


class Push(Effect):
    """A force (N, in the base frame) on a link's origin, as in a collision."""

    kind: Literal["push"] = "push"
    force: Point
    link: str | None = None

    def apply(self, now: Conditions) -> None:
        dynamics, link, force = now.robot.dynamics, now.link(self.link), np.array(self.force)
        now.outside_efforts.append(lambda state: force @ dynamics.jacobian(state.position, link))


AnyEffect = Annotated[
    Payload
    | MotorGain
    | ThermalDrift
    | Friction
    | RotorInertia
    | Gravity
    | Delay
    | Lag
    | SensorNoise
    | EncoderOffset
    | Cable
    | Push,
    Field(discriminator="kind"),
]
