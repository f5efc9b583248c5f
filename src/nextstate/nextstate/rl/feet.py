"""Where the feet of a batch of walkers are, from their states alone."""

from functools import lru_cache

import mujoco
import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, State
from nextstate.robot.chain import Chain
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import rotation_matrix


class Feet:
    """A foot's place is the middle of its lowest shape."""

    def __init__(self, robot: Robot) -> None:
        scene, zero = robot.scene, np.zeros(len(robot.joints))
        model, data = scene.model, mujoco.MjData(scene.model)
        data.qpos[:] = scene.coordinates(State(zero, zero, Base.upright(0.0)))[0]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        self._chains = []
        for foot in scene.feet:
            moves, turns = np.zeros((2, 3, model.nv))
            mujoco.mj_jac(model, data, moves, turns, np.zeros(3), model.geom_bodyid[foot.sole])
            twists = np.vstack([moves, turns]).T[scene.dofs]
            order = [int(j) for j in np.argsort(-scene.dofs) if twists[j].any()]
            self._chains.append(Chain(data.geom_xpos[foot.sole].copy(), twists, order))
        standing = robot.at_rest()
        self.standing = self._places(standing.position, standing.floating_base)

    def motion(self, before: State, after: State) -> tuple[Array, Array]:
        """Over a tick, the way along the ground and the last height above that of standing.

        Both are in m, with shape (N, feet).
        """
        bases = Base.of(np.stack([before.floating_base.row(), after.floating_base.row()]))
        start, end = self._places(np.stack([before.position, after.position]), bases)
        return np.linalg.norm((end - start)[..., :2], axis=-1), end[..., 2] - self.standing[:, 2]

    def _places(self, position: Array, base: Base) -> Array:
        """In the world, shape (..., feet, 3), from joint positions of shape (..., J)."""
        own = np.stack([chain.position(position) for chain in self._chains], axis=-2)
        places: Array = own @ rotation_matrix(base.orientation).swapaxes(-1, -2)
        return places + base.position[..., None, :]


@lru_cache(maxsize=4)
def feet_of(robot: Robot) -> Feet:
    """Made once."""
    return Feet(robot)
