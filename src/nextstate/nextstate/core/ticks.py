"""What the parts of the control loop hand each other. The ROS messages mirror these.

One tick: Measurement -> planner -> Desired -> inverse model -> Proposal -> monitor -> Step.
Every part then sees the Step, and the identifier answers every few Steps with an Estimate.
Tick 0 starts a fresh run: each part forgets its history and what it learned online.
"""

import math
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar

import numpy as np

from nextstate.core.arrays import Array

ESTIMATE_EVERY = 10  # ticks; the identifier answers Steps 9, 19, 29, ...
LASTING_CONTACT = 1.0  # s; a free path may also stay within a plane for a while
UNNOTICED_CONTACT = 2.0  # s for which a contact may have gone unreported


@dataclass(frozen=True)
class Base:
    """A floating base. The world's z points up from the floor."""

    SIZE: ClassVar[int] = 13

    position: Array  # m, shape (3,)
    orientation: Array  # unit quaternion, xyzw
    velocity: Array  # m/s of the base's origin, in the world's frame
    angular_velocity: Array  # rad/s, in the base's frame

    @classmethod
    def of(cls, row: Array) -> "Base":
        """From the four fields side by side, shape (..., 13)."""
        return cls(row[..., :3], row[..., 3:7], row[..., 7:10], row[..., 10:])

    @classmethod
    def upright(cls, height: float) -> "Base":
        """At rest above the origin."""
        return cls.of(np.array([0.0, 0.0, height, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0]))

    def row(self) -> Array:
        """The reverse of ``of``."""
        parts = (self.position, self.orientation, self.velocity, self.angular_velocity)
        return np.concatenate(parts, axis=-1)


@dataclass(frozen=True)
class Imu:
    """An IMU's reading. Inside the stack it is for the base's origin, with the base's axes."""

    orientation: Array  # unit quaternion, xyzw
    angular_velocity: Array  # rad/s
    acceleration: Array  # m/s^2, which points up at rest

    @classmethod
    def of(cls, row: Array) -> "Imu":
        """From the three fields side by side, shape (..., 10)."""
        return cls(row[..., :4], row[..., 4:7], row[..., 7:])

    def row(self) -> Array:
        """The reverse of ``of``."""
        return np.concatenate((self.orientation, self.angular_velocity, self.acceleration), axis=-1)


@dataclass(frozen=True)
class State:
    """Joint positions (rad or m) and velocities, shape (J,), in the robot file's order."""

    position: Array
    velocity: Array
    base: Base | None = None

    @property
    def floating_base(self) -> Base:
        """The base, for code that only floating robots reach."""
        if self.base is None:
            raise ValueError("this state has no floating base")
        return self.base

    def stilled(self) -> "State":
        """The same pose at rest."""
        return self.sped_up(0.0)

    def sped_up(self, factor: float) -> "State":
        """The same pose with every velocity multiplied."""
        base = self.base and Base(
            self.base.position,
            self.base.orientation,
            factor * self.base.velocity,
            factor * self.base.angular_velocity,
        )
        return State(self.position, factor * self.velocity, base)


@dataclass(frozen=True, eq=False)  # by identity, so that work on one can be cached
class Measurement:
    """The robot's state at one control tick."""

    tick: int
    stamp: float  # s, when the robot measured it
    state: State
    effort: Array | None = None  # as the robot reports it, if it does
    imu: Imu | None = None
    # The scene's objects in its order, shape (N, 8): position, quaternion xyzw, and the pose's age
    # in s. None if no object has a topic. One that has none is where the file says, with age 0.
    objects: Array | None = None
    sensor_wrench: Array | None = None  # a wrist sensor's force and torque, as it reports them

    def is_a_period_after(self, earlier: "Measurement", period: float) -> bool:
        """A late node skips states, and numbers its ticks without a gap all the same."""
        return abs(self.stamp - earlier.stamp - period) < period / 2


@dataclass(frozen=True)
class ExternalForce:
    """What the surroundings do to an arm.

    A wrench, shape (6,), is a force and then a torque about the tool, in the base frame's axes.
    """

    wrench: Array  # on the tool
    deviation: Array  # one standard deviation of each part
    effort: Array  # on the joints, shape (J,), whatever part of the arm is touched

    @classmethod
    def of(cls, row: Array) -> "ExternalForce":
        """From the three fields side by side."""
        return cls(row[:6], row[6:12], row[12:])

    def row(self) -> Array:
        """The reverse of ``of``."""
        return np.concatenate((self.wrench, self.deviation, self.effort))


@dataclass(frozen=True)
class Touch:
    """The tool is at surfaces that it is meant to touch, give or take their tolerance."""

    wrench: Array  # what they do to the tool in the source, or would if they were where it is
    free: Array  # shape (6, 6): of a wrench, the part that no push of theirs can account for

    @classmethod
    def of(cls, row: Array) -> "Touch":
        """From the two fields, flat and side by side."""
        return cls(row[:6], row[6:].reshape(6, 6))

    def row(self) -> Array:
        """The reverse of ``of``."""
        return np.concatenate((self.wrench, self.free.ravel()))


@dataclass(frozen=True)
class Gains:
    """A drive's own feedback, shape (J,)."""

    stiffness: Array  # N m/rad
    damping: Array  # N m s/rad


@dataclass(frozen=True)
class JointCommand:
    """torque = stiffness * (position - q) + damping * (velocity - dq) + effort, shape (J,)."""

    position: Array
    velocity: Array
    gains: Gains
    effort: Array


@dataclass(frozen=True)
class Layers:
    """Which corrections are added to the policy's action. With none, transfer is direct."""

    physics: bool = True
    network: bool = True
    observer: bool = True
    delay: bool = True
    estimator: bool = True  # whether the policy sees the filtered state
    backoff: bool = True  # whether corrections are withdrawn when they do harm
    shadow: bool = False  # whether corrections are only computed and reported

    @property
    def any(self) -> bool:
        """Whether anything is corrected at all."""
        return self.physics or self.network or self.observer or self.delay or self.estimator


DIRECT = Layers(physics=False, network=False, observer=False, delay=False, estimator=False)
ADAPT = {"on": Layers(), "shadow": Layers(shadow=True), "off": DIRECT}


@dataclass(frozen=True)
class Restraint:
    """How far the inverse model has backed off. The planner follows it a tick later."""

    authority: float = 1.0  # the share of the corrections that is applied; 0 is direct
    bandwidth: float = 1.0  # the share of their usual bandwidth at which the filters run


@dataclass(frozen=True)
class Desired:
    """Where the source simulator goes under the policy's action."""

    measurement: Measurement
    reference: State  # what the task wants at the measurement's time
    start: State  # the state predicted for when this tick's command takes effect
    action: Array  # the policy's command, exploration included
    next: State  # the source simulator one tick after ``start``
    layers: Layers
    direct: Array | None = None  # the action for the state as measured, if the policy can tell
    goal: State | None = None  # what the task wants at the time of ``start``, if it says
    lead: float = 0.0  # s from the measurement to ``start``
    gains: Gains | None = None  # those that the policy wants, if they are not the robot file's
    touch: Touch | None = None


@dataclass(frozen=True)
class Proposal:
    """The command that the inverse model asks the monitor to send."""

    measurement: Measurement
    reference: State
    command: Array
    familiarity: float = 1.0  # 1 within the network's training data, falling to 0 away from it
    disturbance: Array | None = None  # N m beside the policy's action that the command allows for
    restraint: Restraint = Restraint()
    contact: Array | None = None  # N m that adaptation adds along a direction that is blocked
    action: Array | None = None  # the policy's own part of the command, if the drives take gains
    gains: Gains | None = None  # as in ``Desired``
    touch: Touch | None = None  # likewise


class Mode(Enum):
    """The monitor's mode."""

    DISARMED = "disarmed"
    POSTURE = "posture"  # it stands a legged robot up, holds it, or lays it down
    RUNNING = "running"
    CAUTION = "caution"
    FALLBACK = "fallback"

    @property
    def in_control(self) -> bool:
        """Whether the inverse model's commands reach the motors."""
        return self in (Mode.RUNNING, Mode.CAUTION)

    @property
    def moves(self) -> bool:
        """Whether there is anything to stop."""
        return self.in_control or self is Mode.POSTURE


@dataclass(frozen=True)
class Step:
    """What the monitor did on one tick. Efforts are full torques, gravity included."""

    measurement: Measurement
    mode: Mode
    # After limits. None when nothing was sent, and in control under other gains than the robot
    # file's, since nothing may be learned from that.
    command: Array | None
    proposed: Array | None = None
    reference: State | None = None
    disturbance: Array | None = None  # the proposal's
    restraint: Restraint = Restraint()  # likewise
    contact: Array | None = None  # likewise
    halts: bool = False  # whether a walker is to come to rest, for a posture to take over
    drive: JointCommand | None = None  # what a robot that takes gains was sent; not on the topic
    touch: Touch | None = None  # the proposal's
    external: ExternalForce | None = None  # on an arm, in every mode in which it can be told


@dataclass(frozen=True)
class Timing:
    """How late the motors follow a command: a pure delay, then a first-order lag."""

    delay: int = 0  # ticks
    lag: float = 0.0  # s
    fraction: float = 0.0  # of a tick, by which a floating robot's delay is longer still

    def delay_time(self, period: float) -> float:
        """The pure delay in s."""
        return (self.delay + self.fraction) * period

    def seconds(self, period: float) -> float:
        """Both together, which is how far ahead control predicts."""
        return self.delay_time(period) + self.lag


@dataclass(frozen=True)
class Estimate:
    """The online estimate of the physics layer's parameters, shape (P,)."""

    tick: int
    model_id: str  # the model it started from, or "" for none; other models' users ignore it
    values: Array
    deviations: Array  # one standard deviation each
    timing: Timing
    timing_deviation: float = 0.0  # s, of delay and lag together


@dataclass(frozen=True)
class Cycle:
    """A periodic trajectory as a Fourier series. Row ``h`` of (H, J) is harmonic ``h + 1``."""

    period: float  # s
    center: tuple[float, ...]
    sine: tuple[tuple[float, ...], ...]
    cosine: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class EpisodePlan:
    """One run of the task. The planner eases into it from wherever the robot is."""

    seed: int = 0  # draws the trajectory and the exploration noise
    duration: float = math.inf  # s
    speed: float = 1.0  # share of the task's normal pace
    exploration: float = 0.0  # share of the robot file's exploration noise
    stop_on_stray: bool = False
    layers: Layers = Layers()
    cycle: Cycle | None = None  # followed in place of the task's trajectory
    velocity: tuple[float, float, float] | None = None  # a command in place of drawn ones
    policy: str | None = None  # an ONNX file that acts in place of the robot file's
    stop_when_near: bool = False  # end if tracking error takes the robot near an obstacle
    path: str | None = None  # a file from ``save_path``, followed in place of the task


class Outcome(Enum):
    """How an episode ended."""

    COMPLETED = "completed"
    STRAYED = "strayed"  # the robot did not do what the source simulator expected
    INTERRUPTED = "interrupted"  # the monitor left control
    BLOCKED = "blocked"  # its motion would not have been clear of obstacles
