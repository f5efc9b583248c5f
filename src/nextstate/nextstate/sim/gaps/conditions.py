"""How a target differs from its description at one moment: what the effects of a gap add up to."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.robot.robot import Robot
from nextstate.robot.scene.ground import Ground
from nextstate.sim.engine import BodyChanges, EffortLaw, Force, Load, MassChange, ObjectChange

LONGEST_DELAY = 2.0  # s of commands and readings kept


def _check_per_joint(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """One message in place of one for each form, and no yes or no in place of a number."""
    numbers = value.values() if isinstance(value, dict) else value
    if not (isinstance(value, list | dict) and any(isinstance(n, bool) for n in numbers)):
        with suppress(ValidationError):
            return validate(value)
    raise ValueError("give one number, a list in the robot file's order, or numbers by joint name")


PerJoint = Annotated[float | list[float] | dict[str, float], WrapValidator(_check_per_joint)]
Point = tuple[float, float, float]


@dataclass(frozen=True)
class SensorErrors:
    """Of a pose or a wrench: three linear parts and three angular ones."""

    offset: Array | float = 0.0
    noise: Array | float = 0.0  # a standard deviation
    delay: float = 0.0  # s

    def plus(self, offset: Array, noise: Array, delay: float) -> "SensorErrors":
        """With further errors."""
        return SensorErrors(self.offset + offset, np.hypot(self.noise, noise), self.delay + delay)


@dataclass
class CameraErrors:
    """How a camera differs from its calibration, and from a perfect sensor."""

    noise: float = 0.0  # a standard deviation, where white is 1
    blur: float = 0.0  # likewise, in pixels
    exposure: float = 1.0
    zoom: float = 1.0  # times the focal length
    distortion: Array = field(default_factory=lambda: np.zeros(8))  # added to the coefficients
    move: Array = field(default_factory=lambda: np.eye(4))  # the true optical frame, in the file's
    delay: float = 0.0  # s
    loss: float = 0.0  # the share of images that never arrive


@dataclass(frozen=True)
class Look:
    """What cameras see that no file describes."""

    textured: frozenset[str] = frozenset()  # objects' names, and ``room``
    relit: bool = False


@dataclass
class Conditions:
    """Arrays have shape (J,)."""

    robot: Robot
    time: float  # s since the reset
    seed: int = 0  # of the run
    loads: list[Load] = field(default_factory=list)
    masses: list[MassChange] = field(default_factory=list)
    pushes: list[Force] = field(default_factory=list)
    arm_pushes: list[Force] = field(default_factory=list)  # they act by ``outside_efforts``
    object_changes: list[ObjectChange] = field(default_factory=list)
    wrench_errors: SensorErrors = SensorErrors()
    camera_errors: dict[str, CameraErrors] = field(default_factory=dict)  # by name
    look: Look = Look()
    outside_efforts: list[EffortLaw] = field(default_factory=list)
    rotor_inertia: Array | None = None
    viscous_friction: Array | None = None
    stiction: Array | None = None
    backlash: Array | None = None
    # The standard deviation of each random torque, by its time constant in s.
    motor_noise: dict[float, Array] = field(default_factory=dict)
    level_gravity: Point = (0.0, 0.0, -9.81)  # before it is scaled and tilted
    gravity_scale: float = 1.0
    tilt: Array = field(default_factory=lambda: np.eye(3))  # from the floor's frame to a level one
    ground_friction: float = 1.0
    ground: Ground | None = None
    delay: float = 0.0  # s
    jitter: float = 0.0  # s
    lag: float = 0.0  # s

    def __post_init__(self) -> None:
        zero = np.zeros(len(self.robot.joints))
        self.servo = self.robot.servo
        self.motor_gain: Array = zero + 1.0
        self.dry_friction: Array = zero
        self.position_offset: Array = zero
        self.velocity_offset: Array = zero
        self.position_noise: Array = zero
        self.velocity_noise: Array = zero
        self.position_step: Array = zero
        self.velocity_step: Array = zero
        self.imu_noise: Array = np.zeros(3)  # of orientation, angular velocity and acceleration
        self.imu_offset: Array = np.zeros((3, 3))  # the same, by axis
        objects = len(self.robot.solid_objects)
        # For each object, a turn about its origin and a shift, with the room's axes.
        self.object_moves: Array = np.tile(np.eye(4), (objects, 1, 1))
        self.pose_errors = [SensorErrors()] * objects

    @cached_property
    def senses_exactly(self) -> bool:
        """Whether the encoders are perfect. Ask only once every effect has been applied."""
        offsets = (self.position_offset, self.velocity_offset)
        noises = (self.position_noise, self.velocity_noise)
        return not np.any([*offsets, *noises, self.position_step, self.velocity_step])

    @cached_property
    def encoder_errors(self) -> tuple[Array, Array]:
        """Likewise: the offsets and the noise of position and velocity, each of shape (2, J)."""
        offsets = np.array([self.position_offset, self.velocity_offset])
        return offsets, np.array([self.position_noise, self.velocity_noise])

    @cached_property
    def settled_gravity(self) -> Array:
        """Likewise."""
        return self.gravity

    @cached_property
    def has_exact_imu(self) -> bool:
        """Likewise for the IMU."""
        return not (self.imu_noise.any() or self.imu_offset.any())

    @property
    def gravity(self) -> Array:
        """In the frame of the floor or the mount, shape (3,)."""
        return np.asarray(self.gravity_scale * np.array(self.level_gravity) @ self.tilt)

    def parameters(self) -> BodyChanges:
        """The part that the engine itself takes."""
        x, y, z = self.gravity.tolist()
        return BodyChanges(
            loads=tuple(self.loads),
            dry_friction=self.dry_friction + (0.0 if self.stiction is None else self.stiction),
            hard_friction=self.stiction is not None,
            rotor_inertia=self.rotor_inertia,
            gravity=(x, y, z),
            masses=tuple(self.masses),
            objects=tuple(self.object_changes),
            viscous_friction=self.viscous_friction,
            ground_friction=self.ground_friction,
            pushes=tuple(self.pushes),
            ground=None if self.ground is None or self.ground.is_flat else self.ground,
        )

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
        return self.robot.payload_link if name is None else self.robot.check_link(name, "link")

    def need_floating_base(self, kind: str) -> None:
        """Refuse an effect that would do nothing on a fixed base."""
        if not self.robot.has_free_base:
            raise InputError(f"kind: '{kind}' needs a robot with a floating base")
