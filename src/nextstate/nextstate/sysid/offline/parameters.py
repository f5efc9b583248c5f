"""Everything that identification can say about a robot."""

from dataclasses import dataclass, fields, replace

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.description.urdf import UNLIMITED
from nextstate.robot.robot import Robot
from nextstate.robot.servo import GravityCompensation
from nextstate.robot.spec.robot import CommandKind
from nextstate.sysid.offline.floating_body import FloatingBody


@dataclass(frozen=True)
class Parameters:
    """A robot's dynamics. Arrays have shape (J,) unless noted, and SI units.

    Rotors and friction act on K *axes*: the J joints, then each motor that turns with several
    joints. In a *batch* of parameter sets, every array but ``axes`` has one more axis, the last.
    """

    drive: CommandKind  # what the logged input is; measured effort counts as "effort"
    axes: Array  # (K, J): each axis's speed from the joints' speeds
    bodies: Array  # (J, 10), as in ``robot.dynamics``
    trunk: Array  # (10,): a free base and all that is fixed to it; (0,) for one that is held
    rotor_inertia: Array  # (K,)
    coulomb: Array  # (K,)
    viscous: Array  # (K,)
    load_friction: Array  # dry friction added for each unit of torque that the links take
    stribeck: Array  # share by which dry friction is higher at rest...
    stribeck_speed: Array  # ...and the speed over which that fades
    offset: Array  # torque that the motor adds to what it is asked for
    gain: Array  # the share that the motor gives of the torque that it is asked for
    stiffness: Array  # of a position servo
    damping: Array  # of a position or velocity servo
    saturation: Array  # the most torque at standstill
    lag: Array  # s, the time constant with which the command takes effect
    delay: Array  # (1,) s; negative where the log stamps its commands late
    backlash: Array  # the width of the play between the motor and the measured angle
    log_stiffness: Array  # (L,): each fitted log's stiffness over the first's
    imu_delay: Array  # (1,) s by which the fitted logs' accelerometer is late
    compensation: GravityCompensation | None = None  # what a servo adds; given, and never fitted

    @classmethod
    def described(cls, robot: Robot, drive: CommandKind | None = None) -> "Parameters":
        """What the robot file and its description say."""
        drive = drive or robot.spec.command.kind
        zero, dynamics = np.zeros(len(robot.joints)), robot.dynamics
        trunk, viscous = np.empty(0), dynamics.damping
        if robot.has_free_base:  # its simulator drops a damping that stood in for the servo's
            trunk, viscous = (
                FloatingBody(robot).trunk,
                robot.scene.model.dof_damping[robot.scene.dofs],
            )
        return cls(
            drive=drive,
            axes=np.eye(len(zero)),
            bodies=dynamics.body_parameters,
            trunk=trunk,
            rotor_inertia=robot.rotor_inertia,
            coulomb=dynamics.dry_friction,
            viscous=viscous,
            load_friction=zero,
            stribeck=zero,
            stribeck_speed=zero + 0.1,
            offset=zero,
            gain=zero + 1.0,
            stiffness=zero if drive == "effort" else robot.servo.stiffness,
            damping=zero if drive == "effort" else robot.servo.damping,
            saturation=zero + UNLIMITED,
            lag=zero,
            delay=np.zeros(1),
            backlash=zero,
            log_stiffness=np.ones(1),
            imu_delay=np.zeros(1),
            compensation=None if drive == "effort" else robot.servo.compensation,
        )

    def coupled(self, couplings: Array) -> "Parameters":
        """With more axes, shape (K - J, J), which have no inertia or friction yet."""
        more = (0, len(couplings))
        return replace(
            self,
            axes=np.vstack([self.axes, couplings]),
            rotor_inertia=np.pad(self.rotor_inertia, more),
            coulomb=np.pad(self.coulomb, more),
            viscous=np.pad(self.viscous, more),
        )

    def with_gain_in_servos(self) -> "Parameters":
        """The same motion, for files that give a servo no gain of its own."""
        if self.drive == "effort":
            return self
        gains = {term: self.gain * getattr(self, term) for term in ("stiffness", "damping")}
        return replace(self, gain=np.ones_like(self.gain), **gains)

    def vector(self) -> Array:
        """All the terms in one array, shape (P,)."""
        return np.concatenate([np.ravel(getattr(self, term)) for term in TERMS])

    def slices(self) -> dict[str, slice]:
        """Where each term is in ``vector``."""
        ends = np.cumsum([0, *(getattr(self, term).size for term in TERMS)]).tolist()
        return {term: slice(*ends[i : i + 2]) for i, term in enumerate(TERMS)}

    def with_vector(self, values: Array) -> "Parameters":
        """Other values, of shape (P,), or (P, C) for a batch."""
        terms = {
            term: values[place].reshape(*getattr(self, term).shape, *values.shape[1:])
            for term, place in self.slices().items()
        }
        return Parameters(self.drive, self.axes, **terms, compensation=self.compensation)

    def batch(self, changes: Array | None = None) -> "Parameters":
        """A batch of itself with each column of ``changes`` (P, C) added, or of itself alone."""
        return self.with_vector(self.vector()[:, None] + (0.0 if changes is None else changes))


TERMS = tuple(field.name for field in fields(Parameters))[2:-1]
