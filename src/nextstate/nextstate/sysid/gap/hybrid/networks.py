"""What the two networks see, and how they run."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from nextstate.control.network import Coverage, Network
from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot

Kind = Literal["actuator", "residual"]
KINDS: tuple[Kind, ...] = ("actuator", "residual")

# The age (s) of each row of an input. ``Ensemble`` wants the present one second from last.
AGES = np.array([0.08, 0.04, 0.02, 0.0, 0.01])


def ticks_back(period: float) -> NDArray[np.int64]:
    """The ages in ticks."""
    return np.asarray(np.round(AGES / period), dtype=int)


def inputs(kind: Kind, rows: Array) -> Array:
    """Position, velocity and asked torque at each age, (N, 5, 3, J), as a network's input.

    The actuator network sees velocities and torques, (N, 5, 2 J). The residual network sees the
    torques with the present state alone, (N, 5, 3 J): from past states it would learn to carry on
    as the log did, whatever the command.
    """
    if kind == "actuator":
        return rows[:, :, 1:].reshape(*rows.shape[:2], -1)
    rows = rows.copy()
    rows[:, :, :2] = rows[:, -2:-1, :2]
    return rows.reshape(*rows.shape[:2], -1)


def tick_inertia(robot: Robot, position: Array) -> Array:
    """Shape (J, J): the impulse for each unit of velocity gained in a tick, against damping too."""
    damping = robot.servo.damping + robot.dynamics.damping
    return np.asarray(robot.dynamics.mass_matrix(position) + np.diag(robot.period / 2 * damping))


@dataclass(frozen=True)
class Correction:
    """A trained network, which fades out away from its data."""

    kind: Kind
    network: Network
    coverage: Coverage

    def torque(self, rows: Array) -> Array:
        """The mean torque (N, J) that the engine lacks over a tick."""
        given = inputs(self.kind, rows)
        return np.asarray(self.network(given) * self.coverage.familiarity(given[:, -2])[:, None])
