"""How a command of any kind becomes torque, so that every layer can work in torque."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.robot.description.description import Description
from nextstate.robot.dynamics import Dynamics
from nextstate.robot.spec.robot import RobotSpec


class GravityCompensation:
    """The description's gravity torque, as a robot's own controller adds it."""

    def __init__(self, description: Description, joints: Sequence[str]) -> None:
        self._description, self._joints = description, joints

    def __call__(self, position: Array) -> Array:
        """For poses of shape (..., J)."""
        if position.ndim == 1:
            return self._dynamics.gravity(position)
        poses = position.reshape(-1, position.shape[-1])
        return np.reshape([self._dynamics.gravity(pose) for pose in poses], position.shape)

    @cached_property
    def _dynamics(self) -> Dynamics:
        """Its own, since a servo is also asked while a model loads on another thread."""
        urdf = self._description.simulation_urdf(self._joints)
        return Dynamics(urdf, self._joints, np.zeros(len(self._joints)))


@dataclass(frozen=True)
class Servo:
    """effort = gain * command - stiffness * position - damping * velocity, each of shape (J,).

    A position or velocity servo may add gravity's torque to that. An effort command is always the
    full torque, and ``Robot.to_wire`` takes off what the robot adds.
    """

    gain: Array
    stiffness: Array
    damping: Array
    is_identity: bool = False
    compensation: GravityCompensation | None = None

    @classmethod
    def of(cls, spec: RobotSpec, compensation: GravityCompensation | None = None) -> "Servo":
        """The servo that a robot file describes. An effort robot's is the identity."""
        zero = np.zeros(len(spec.joints))
        if spec.command.kind == "effort":
            return cls(zero + 1.0, zero, zero, is_identity=True)
        damping = np.array([joint.damping for joint in spec.joints], dtype=float)
        if spec.command.kind == "velocity":
            return cls(damping, zero, damping, compensation=compensation)
        stiffness = np.array([joint.stiffness for joint in spec.joints], dtype=float)
        return cls(stiffness, stiffness, damping, compensation=compensation)

    @cached_property
    def feedback(self) -> "Servo":
        """Without the gravity torque: the part that grows with the servo's gains."""
        return replace(self, compensation=None)

    def effort(self, command: Array, state: State) -> Array:
        """The full torque that a command gives in a state."""
        if self.is_identity:
            return np.array(command, dtype=float)
        return self.gain * command - self._restoring(state)

    def command(self, effort: Array, state: State) -> Array:
        """The command that gives a full torque in a state."""
        if self.is_identity:
            return np.array(effort, dtype=float)
        return (effort + self._restoring(state)) / self.gain

    def _restoring(self, state: State) -> Array:
        restoring = self.stiffness * state.position + self.damping * state.velocity
        if self.compensation is None:
            return restoring
        return restoring - self.compensation(state.position)
