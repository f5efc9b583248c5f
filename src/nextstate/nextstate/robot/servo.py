"""How a command of any kind becomes torque, so that every layer can work in torque."""

from dataclasses import dataclass

import numpy as np

from nextstate.arrays import Array
from nextstate.robot.spec import RobotSpec
from nextstate.ticks import State


@dataclass(frozen=True)
class Servo:
    """effort = gain * command - stiffness * position - damping * velocity, each of shape (J,)."""

    gain: Array
    stiffness: Array
    damping: Array
    is_identity: bool = False

    @classmethod
    def of(cls, spec: RobotSpec) -> "Servo":
        """The servo that a robot file describes. An effort robot's is the identity."""
        zero = np.zeros(len(spec.joints))
        if spec.command.kind == "effort":
            return cls(zero + 1.0, zero, zero, is_identity=True)
        damping = np.array([joint.damping for joint in spec.joints], dtype=float)
        if spec.command.kind == "velocity":
            return cls(damping, zero, damping)
        stiffness = np.array([joint.stiffness for joint in spec.joints], dtype=float)
        return cls(stiffness, stiffness, damping)

    def effort(self, command: Array, state: State) -> Array:
        """The torque that a command gives in a state."""
        if self.is_identity:
            return np.array(command, dtype=float)
        return self.gain * command - self._restoring(state)

    def command(self, effort: Array, state: State) -> Array:
        """The command that gives a torque in a state."""
        if self.is_identity:
            return np.array(effort, dtype=float)
        return (effort + self._restoring(state)) / self.gain

    def _restoring(self, state: State) -> Array:
        return self.stiffness * state.position + self.damping * state.velocity
