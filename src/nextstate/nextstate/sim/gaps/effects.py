"""The effects that a reality gap is made of. Each changes the conditions of one tick."""

import math
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat
from transforms3d.euler import euler2mat

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.sim.engine import Force, Load, MassChange
from nextstate.sim.gaps.camera_effects import Appearance, CameraError
from nextstate.sim.gaps.conditions import Conditions, PerJoint, Point
from nextstate.sim.gaps.effect import Effect
from nextstate.sim.gaps.scene_effects import ObjectError, PoseSensor, WrenchSensor
from nextstate.sim.gaps.terrain import RoughGround, Slope, Steps


class Payload(Effect):
    """A point mass on a link."""

    kind: Literal["payload"] = "payload"
    mass: PositiveFloat
    link: str | None = None
    offset: Point = (0.0, 0.0, 0.1)

    def apply(self, now: Conditions) -> None:
        now.loads.append(Load(now.link(self.link), self.mass, self.offset))


class Mass(Effect):
    """A link is heavier or lighter, or has its centre of mass elsewhere. No link means all."""

    kind: Literal["mass"] = "mass"
    scale: PositiveFloat = 1.0
    shift: Point = (0.0, 0.0, 0.0)  # m, in the link's frame
    link: str | None = None

    def apply(self, now: Conditions) -> None:
        links = now.robot.links if self.link is None else [now.link(self.link)]
        now.masses += [MassChange(link, self.scale, self.shift) for link in links]


class MotorNoise(Effect):
    """A random torque (N m, a standard deviation) that changes over ``time_constant``."""

    kind: Literal["motor_noise"] = "motor_noise"
    effort: PerJoint
    time_constant: PositiveFloat = 0.2

    def apply(self, now: Conditions) -> None:
        alike = now.motor_noise.get(self.time_constant, 0.0)
        now.motor_noise[self.time_constant] = np.hypot(alike, now.spread(self.effort, "effort"))


class MotorGain(Effect):
    """Motors give a share of the torque asked for."""

    kind: Literal["motor_gain"] = "motor_gain"
    gain: PerJoint

    def apply(self, now: Conditions) -> None:
        now.motor_gain = now.motor_gain * now.spread(self.gain, "gain", rest=1.0)


class Servo(Effect):
    """The real servos' gains: in place of the robot file's, and then times a factor."""

    kind: Literal["servo"] = "servo"
    stiffness: PerJoint | None = None  # N m/rad
    damping: PerJoint | None = None  # N m s/rad
    stiffness_scale: PerJoint = 1.0
    damping_scale: PerJoint = 1.0

    def apply(self, now: Conditions) -> None:
        kind = now.robot.spec.command.kind
        if kind == "effort":
            raise InputError("kind: 'servo' needs a robot that takes positions or velocities")
        if kind == "velocity" and (self.stiffness is not None or self.stiffness_scale != 1.0):
            raise InputError("stiffness: a velocity servo has none. Accepted: damping")
        stiffness, damping = self._changed(now, "stiffness"), self._changed(now, "damping")
        gain = stiffness if kind == "position" else damping
        now.servo = replace(now.servo, gain=gain, stiffness=stiffness, damping=damping)

    def _changed(self, now: Conditions, name: str) -> Array:
        values = getattr(now.servo, name)
        if getattr(self, name) is not None:
            given = now.spread(getattr(self, name), name, rest=math.nan)
            values = np.where(np.isnan(given), values, given)
        scale = f"{name}_scale"
        return np.asarray(values * now.spread(getattr(self, scale), scale, rest=1.0))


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
        if now.robot.has_contacts:  # its physics steps are too long for an explicit torque
            now.viscous_friction = _plus(now.viscous_friction, viscous)
        elif viscous.any():
            now.outside_efforts.append(lambda state: -viscous * state.velocity)


class Stiction(Effect):
    """The torque (N m) beyond dry friction that a joint at rest needs to break away."""

    kind: Literal["stiction"] = "stiction"
    effort: PerJoint

    def apply(self, now: Conditions) -> None:
        now.stiction = _plus(now.stiction, now.spread(self.effort, "effort"))


class Backlash(Effect):
    """The whole play (rad) between a motor and its joint."""

    kind: Literal["backlash"] = "backlash"
    play: PerJoint

    def apply(self, now: Conditions) -> None:
        now.backlash = _plus(now.backlash, now.spread(self.play, "play"))


class GroundFriction(Effect):
    """The floor grips more or less than described."""

    kind: Literal["ground_friction"] = "ground_friction"
    scale: PositiveFloat

    def apply(self, now: Conditions) -> None:
        now.need_floating_base(self.kind)
        now.ground_friction *= self.scale


class RotorInertia(Effect):
    """Rotor inertias (kg m^2) in place of the robot file's."""

    kind: Literal["rotor_inertia"] = "rotor_inertia"
    inertia: PerJoint

    def apply(self, now: Conditions) -> None:
        given = now.spread(self.inertia, "inertia", rest=math.nan)
        before = now.robot.rotor_inertia if now.rotor_inertia is None else now.rotor_inertia
        now.rotor_inertia = np.where(np.isnan(given), before, given)


class Gravity(Effect):
    """Another gravity vector (m/s^2), or a multiple of the present one."""

    kind: Literal["gravity"] = "gravity"
    vector: Point | None = None
    scale: NonNegativeFloat = 1.0

    def apply(self, now: Conditions) -> None:
        now.level_gravity = self.vector or now.level_gravity
        now.gravity_scale *= self.scale


class Tilt(Effect):
    """The floor or the mount is turned about x and then y (rad). A negative pitch is uphill."""

    kind: Literal["tilt"] = "tilt"
    roll: float = 0.0
    pitch: float = 0.0

    def apply(self, now: Conditions) -> None:
        now.tilt = now.tilt @ euler2mat(self.roll, self.pitch, 0.0)


class Delay(Effect):
    """Commands reach the motors late, and on each tick up to ``jitter`` later still."""

    kind: Literal["delay"] = "delay"
    seconds: float = Field(0.0, ge=0.0, le=1.0)
    jitter: float = Field(0.0, ge=0.0, le=0.5)

    def apply(self, now: Conditions) -> None:
        now.delay += self.seconds
        now.jitter += self.jitter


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
    """Measured positions, and velocities, are off by a constant."""

    kind: Literal["encoder_offset"] = "encoder_offset"
    offset: PerJoint = 0.0
    velocity: PerJoint = 0.0

    def apply(self, now: Conditions) -> None:
        now.position_offset = now.position_offset + now.spread(self.offset, "offset", signed=True)
        now.velocity_offset = now.velocity_offset + now.spread(
            self.velocity, "velocity", signed=True
        )


class Quantisation(Effect):
    """Measurements come in steps."""

    kind: Literal["quantisation"] = "quantisation"
    position: PerJoint = 0.0
    velocity: PerJoint = 0.0

    def apply(self, now: Conditions) -> None:
        now.position_step = np.maximum(now.position_step, now.spread(self.position, "position"))
        now.velocity_step = np.maximum(now.velocity_step, now.spread(self.velocity, "velocity"))


class ImuError(Effect):
    """White noise and bias on orientation (rad), angular velocity and acceleration."""

    kind: Literal["imu_error"] = "imu_error"
    orientation: NonNegativeFloat = 0.0
    angular_velocity: NonNegativeFloat = 0.0
    acceleration: NonNegativeFloat = 0.0
    orientation_bias: Point = (0.0, 0.0, 0.0)
    angular_velocity_bias: Point = (0.0, 0.0, 0.0)
    acceleration_bias: Point = (0.0, 0.0, 0.0)

    def apply(self, now: Conditions) -> None:
        now.need_floating_base(self.kind)
        noise = [self.orientation, self.angular_velocity, self.acceleration]
        bias = [self.orientation_bias, self.angular_velocity_bias, self.acceleration_bias]
        now.imu_noise, now.imu_offset = np.hypot(now.imu_noise, noise), now.imu_offset + bias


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
            return -self.stiffness * max(float(radius.dot(state.position)) - length, 0.0) * radius

        now.outside_efforts.append(pull)


class Push(Effect):
    """A force (N, in the world's frame) on a link's origin, or on a floating link's centre."""

    kind: Literal["push"] = "push"
    force: Point
    link: str | None = None

    def apply(self, now: Conditions) -> None:
        if now.robot.has_free_base:
            now.pushes.append(Force(now.link(self.link), self.force))
            return
        dynamics, link, force = now.robot.dynamics, now.link(self.link), np.array(self.force)
        now.arm_pushes.append(Force(link, self.force))
        now.outside_efforts.append(lambda state: force @ dynamics.jacobian(state.position, link))


def _plus(total: Array | None, more: Array) -> Array:
    return more if total is None else total + more


AnyEffect = Annotated[
    Payload
    | Mass
    | MotorNoise
    | Stiction
    | Backlash
    | GroundFriction
    | RoughGround
    | Slope
    | Steps
    | Tilt
    | Quantisation
    | ImuError
    | MotorGain
    | Servo
    | ThermalDrift
    | Friction
    | RotorInertia
    | Gravity
    | Delay
    | Lag
    | SensorNoise
    | EncoderOffset
    | Cable
    | Push
    | ObjectError
    | PoseSensor
    | WrenchSensor
    | CameraError
    | Appearance,
    Field(discriminator="kind"),
]
