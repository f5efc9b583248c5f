"""The plane through a robot's footholds, in whose frame a simulator's level floor is right."""

from dataclasses import dataclass

import mujoco
import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, State
from nextstate.estimation.base.footholds import Footholds

_TO_WXYZ, _TO_XYZW = [3, 0, 1, 2], [1, 2, 3, 0]


@dataclass(frozen=True)
class LocalFloor:
    """Gravity is not turned with it. Over a delay, that matters far less than a foot in the air."""

    anchor: Array  # m, a point of it in the world, shape (3,)
    turn: Array  # wxyz, from its frame to the world's

    @classmethod
    def through(cls, footholds: Footholds, level: float) -> "LocalFloor | None":
        """``level`` is the anchor's height. None if the floor is flat."""
        if not footholds.unevenness.size:
            return None
        turn = np.empty(4)
        mujoco.mju_quatZ2Vec(turn, np.array([*-footholds.gradient, 1.0]))
        return cls(np.array([*footholds.anchor, level]), turn)

    def into(self, state: State) -> State:
        """From the world's frame."""
        return _moved(state, -self.anchor, self.turn * [1, -1, -1, -1], 0.0)

    def out_of(self, state: State) -> State:
        """The reverse."""
        return _moved(state, 0.0, self.turn, self.anchor)


def _moved(state: State, before: Array | float, turn: Array, after: Array | float) -> State:
    base, (position, velocity), orientation = state.floating_base, np.empty((2, 3)), np.empty(4)
    mujoco.mju_rotVecQuat(position, base.position + before, turn)
    mujoco.mju_rotVecQuat(velocity, np.ascontiguousarray(base.velocity), turn)
    mujoco.mju_mulQuat(orientation, turn, base.orientation[_TO_WXYZ])
    moved = Base(position + after, orientation[_TO_XYZW], velocity, base.angular_velocity)
    return State(state.position, state.velocity, moved)
