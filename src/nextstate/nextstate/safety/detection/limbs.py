"""A floating robot's limbs, and its torque balance whatever its feet stand on."""

import re
from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.linalg import solve_triangular

from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot
from nextstate.sim.floating.balance import Balances

_RIGID = 1e-6  # a foot's compliance, in units of the robot's own at that point
_TILT, _TOE = 0.4, 0.01  # rad, and a share of the robot's height
_POINT, _LINE, _FLAT = 3, 5, 6  # the forces and torques that a foot bears


@dataclass(frozen=True)
class Limb:
    """A chain of joints with no branch in it."""

    name: str  # such as "FL leg"
    joints: tuple[int, ...]  # from the trunk outward, as indices into the robot file's
    sole: int | None  # a leg's lowest shape


def find_limbs(robot: Robot) -> list[Limb]:
    """Every joint is in one."""
    scene, model = robot.scene, robot.scene.model
    index = {dof: joint for joint, dof in enumerate(scene.dofs.tolist())}
    parents = model.dof_parentid.tolist()
    chains: list[list[int]] = []
    for dof in sorted(index):
        if parents[dof] in index and parents.count(parents[dof]) == 1:
            next(chain for chain in chains if chain[-1] == parents[dof]).append(dof)
        else:
            chains.append([dof])
    soles = {foot.dof: foot.sole for foot in scene.feet}
    limbs = []
    for chain in chains:
        joints, foot = tuple(index[dof] for dof in chain), soles.get(chain[-1])
        limbs.append(Limb(_name([robot.joints[j] for j in joints], foot is not None), joints, foot))
    return limbs


def _name(joints: list[str], is_leg: bool) -> str:
    """After the words that its joints' names share, such as FL or left."""
    words = [re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", joint) for joint in joints]
    shared = [word for word in words[0] if all(word in others for others in words)]
    telling = [word for word in shared if word.lower() not in ("joint", "leg")]
    kind = "leg" if is_leg else "limb"
    return f"{' '.join(telling)} {kind}" if telling else f"{kind} of {joints[0]}"


class BalancesOnAnyGround(Balances):
    """Leaves the force on every foot free, whether or not it seems to be down.

    Most of what remains says that the legs' torques together carry the trunk. No height enters,
    so a step or a slope cannot pass for a dead motor, as a missed contact otherwise does.
    """

    def __init__(self, robot: Robot, limbs: list[Limb]) -> None:
        super().__init__(robot)
        self._model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        self._feet = [(leg.sole, self._forces(leg)) for leg in limbs if leg.sole is not None]

    def _forces(self, leg: Limb) -> int:
        """How many its foot bears. One that is left out passes for motors that do nothing.

        A leg with joints enough to lay its foot flat bears torques there too. With four in space,
        it may end in a point or a wheel, or in an ankle that only pitches: a line from heel to toe.
        """
        if len(leg.joints) >= (3 if self._scene.planar else 5):
            return _FLAT
        return _LINE if len(leg.joints) == 4 and self._rocks(leg) else _POINT

    def _rocks(self, leg: Limb) -> bool:
        """Whether it has a toe and a heel, which reach lower as its last joint turns either way."""
        model, scene = self._model, self._scene
        soles = next(foot.soles for foot in scene.feet if foot.sole == leg.sole)
        data, heights = mujoco.MjData(model), []
        for tilt in (-_TILT, 0.0, _TILT):
            data.qpos[:] = scene.coordinates(self._robot.at_rest())[0]
            data.qpos[scene.positions[leg.joints[-1]]] += tilt
            mujoco.mj_kinematics(model, data)
            gaps = (mujoco.mj_geomDistance(model, data, scene.floor, s, 1e3, None) for s in soles)
            heights.append(min(gaps))
        return bool(np.diff(heights, 2)[0] < -_TOE * scene.height)

    def _projection(self) -> Array:
        model, data = self._model, self._data
        mass, rows = np.empty((model.nv, model.nv)), [data.efc_J.reshape(-1, model.nv)[: data.nefc]]
        mujoco.mj_fullM(model, data, mass)
        for sole, forces in self._feet:
            jacobian, body = np.empty((6, model.nv)), model.geom_bodyid[sole]
            mujoco.mj_jac(model, data, jacobian[:3], jacobian[3:], self._lowest(sole), body)
            if forces == _LINE:  # torques about the ankle's axis and the vertical
                ankle = data.xaxis[model.body_jntadr[model.body_weldid[body]]]
                jacobian[3:5] = ankle.dot(jacobian[3:]), jacobian[5]
            rows.append(jacobian[:forces])
        scale = solve_triangular(
            np.linalg.cholesky(mass), np.eye(model.nv), lower=True, check_finite=False
        )
        held = np.vstack(rows).dot(scale.T)
        held /= np.sqrt((held * held).sum(1, keepdims=True)) + 1e-12
        return np.linalg.solve(held.T.dot(held) / _RIGID + np.eye(model.nv), scale)

    def _lowest(self, sole: int) -> Array:
        """The shape's point that is nearest to a level floor."""
        ends = np.empty(6)
        mujoco.mj_geomDistance(self._model, self._data, self._scene.floor, sole, 1e3, ends)
        return ends[3:]
