"""A floating robot's legs: whether they can stand without a policy, and how they fold."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import mujoco
import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, State

if TYPE_CHECKING:
    from nextstate.robot.robot import Robot

_STABLE_SPREAD = 0.4  # of the height, that the feet span both ways
_DEEPEST, _FOLD_STEPS = 0.7, 28  # of the height that the trunk is lowered by at most
_LIMIT_ROOM = 0.1  # rad
_REACHED = 0.01  # of the height, from where a foot should be
_ITERATIONS, _REGULARISATION = 8, 0.02  # of the inverse kinematics; of the height


class Legs:
    """A foot's place is that of its lowest shape."""

    def __init__(self, robot: "Robot") -> None:
        self._robot, self._scene = robot, robot.scene
        self._model = robot.scene.model
        self._data = data = mujoco.MjData(self._model)
        self._standing = robot.at_rest()
        self._place(self._standing)
        self.height = float(data.subtree_com[self._scene.base_body, 2])  # m, of the centre of mass
        self._feet = [foot.sole for foot in self._scene.feet]
        self._footprint = data.geom_xpos[self._feet].copy()
        self._sole_normals = data.geom_xmat[self._feet][:, 6:].copy()  # up, in each foot's frame
        spread = np.ptp(self._footprint[:, :2], axis=0).min()
        # Whether it stands by stiffness alone, as a quadruped does and a biped does not.
        self.is_stable = len(self._feet) > 2 and bool(spread > _STABLE_SPREAD * self.height)

    @property
    def count(self) -> int:
        """Of the feet."""
        return len(self._feet)

    def misplacement(self, position: Array) -> float:
        """How far the worst foot is from its place under the trunk, as a share of the height."""
        self._place(replace(self._standing, position=position))
        away = np.linalg.norm(self._data.geom_xpos[self._feet] - self._footprint, axis=1)
        return float(away.max()) / self.height

    def up(self, position: Array) -> Array:
        """The floor's normal in the base's frame, if every foot stands flat on it. Shape (3,)."""
        self._place(State(position, 0 * position, Base.upright(0.0)))
        if self.is_stable:
            feet = self._data.geom_xpos[self._feet]
            normal = np.linalg.svd(feet - feet.mean(axis=0))[2][-1]
            normal *= np.sign(normal[2])
        else:
            rotations = self._data.geom_xmat[self._feet].reshape(-1, 3, 3)
            normal = np.einsum("fij,fj->i", rotations, self._sole_normals)
        return np.asarray(normal / np.linalg.norm(normal))

    @cached_property
    def _folding(self) -> list[tuple[float, Array]]:
        """How far the trunk is lowered over its feet, and the pose there, from home down."""
        robot, poses = self._robot, [(0.0, self._robot.home)]
        for drop in np.linspace(0.0, _DEEPEST * self.height, _FOLD_STEPS + 1)[1:]:
            pose = self._solve(poses[-1][1], drop, 0.0)
            if pose is None:
                break
            room, before = (
                np.minimum(q - robot.lower, robot.upper - q) for q in (pose, robot.home)
            )
            if (room < np.minimum(_LIMIT_ROOM, before) - 1e-6).any():
                break
            poses.append((float(drop), pose))
        return poses

    @property
    def crouch(self) -> Array:
        """The lowest pose over the standing footprint."""
        return self._folding[-1][1]

    def bow(self, pitch: float) -> Array:
        """Half way down, and pitched by so many rad if the legs reach that."""
        drop, level = self._folding[len(self._folding) // 2]
        pitched = self._solve(level, drop, pitch)
        return level if pitched is None else np.clip(pitched, self._robot.lower, self._robot.upper)

    def _solve(self, pose: Array, drop: float, pitch: float) -> Array | None:
        """Damped least squares on the feet's positions."""
        row = self._standing.floating_base.row()
        row[2] -= drop
        row[4], row[6] = np.sin(pitch / 2), np.cos(pitch / 2)
        jacobians = np.empty((len(self._feet), 3, self._model.nv))
        damping = (_REGULARISATION * self.height) ** 2 * np.eye(len(pose))
        for _ in range(_ITERATIONS):
            self._place(State(pose, 0 * pose, Base.of(row)))
            miss = (self._footprint - self._data.geom_xpos[self._feet]).ravel()
            for foot, jacobian in zip(self._feet, jacobians, strict=True):
                mujoco.mj_jacGeom(self._model, self._data, jacobian, None, foot)
            levers = jacobians[..., self._scene.dofs].reshape(len(miss), -1)
            pose = pose + np.linalg.solve(levers.T @ levers + damping, levers.T @ miss)
        return pose if np.abs(miss).max() < _REACHED * self.height else None

    def _place(self, state: State) -> None:
        self._data.qpos[:] = self._scene.coordinates(state)[0]
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_comPos(self._model, self._data)
