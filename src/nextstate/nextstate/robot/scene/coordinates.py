"""One state of a free base in MuJoCo's coordinates, by a single gather each way.

A tick converts about fifteen states. Field by field, that takes as long as two ticks of physics.
"""

import numpy as np
from numpy.typing import NDArray

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, State


class FreeCoordinates:
    """``positions`` and ``dofs`` are the joints' places in ``qpos`` and ``qvel``."""

    def __init__(self, positions: NDArray[np.intp], dofs: NDArray[np.intp]) -> None:
        self._split = split = 7 + len(positions)  # the size of ``qpos``
        self._joints_end = Base.SIZE + len(positions)
        base = [0, 1, 2, 4, 5, 6, 3, *range(split, split + 6)]  # MuJoCo's quaternion is wxyz
        self._from_mujoco = np.concatenate([base, positions, split + dofs])
        self._to_mujoco = np.argsort(self._from_mujoco)
        self._to_qvel = np.argsort(np.concatenate([np.arange(6), dofs]))

    def coordinates(self, state: State) -> tuple[Array, Array]:
        """``qpos`` and ``qvel``."""
        base = state.floating_base
        ours = (base.position, base.orientation, base.velocity, base.angular_velocity)
        row = np.concatenate((*ours, state.position, state.velocity)).take(self._to_mujoco)
        return row[: self._split], row[self._split :]

    def velocity(self, state: State) -> Array:
        """``qvel`` alone."""
        base = state.floating_base
        ours = (base.velocity, base.angular_velocity, state.velocity)
        return np.concatenate(ours).take(self._to_qvel)

    def state(self, qpos: Array, qvel: Array) -> State:
        """The reverse of ``coordinates``."""
        row, end = np.concatenate((qpos, qvel)).take(self._from_mujoco), self._joints_end
        base = Base(row[:3], row[3:7], row[7:10], row[10 : Base.SIZE])
        return State(row[Base.SIZE : end], row[end:], base)
