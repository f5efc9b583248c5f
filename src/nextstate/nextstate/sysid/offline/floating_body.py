"""Pinocchio's terms for a robot whose base is free."""

import numpy as np
import pinocchio

from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot

LINEAR, ANGULAR = slice(-6, -3), slice(-3, None)  # the base's rows


class FloatingBody:
    """Everything is in the base's frame. There are V rows: the J joints, then the base's six.

    Gravity comes in with the base's acceleration, as an accelerometer feels it.
    """

    def __init__(self, robot: Robot) -> None:
        urdf = robot.description.simulation_urdf(robot.joints)
        self._model = model = pinocchio.buildModelFromXML(urdf, pinocchio.JointModelFreeFlyer())
        model.gravity.linear = np.zeros(3)
        # The root of a description that came from MJCF is the world, and the base is fixed to it.
        base = robot.dynamics.fixed_links().get(robot.scene.base_link, np.eye(4))
        into_base = pinocchio.SE3(base).inverse()
        model.inertias[1] = into_base.act(model.inertias[1])
        for index in np.flatnonzero(np.array(model.parents) == 1).tolist():
            model.jointPlacements[index] = into_base * model.jointPlacements[index]
        self._data = model.createData()
        self._ids = [int(model.getJointId(name)) for name in robot.joints]
        self._rows = np.array([*(model.joints[i].idx_v for i in self._ids), *range(6)])
        self._columns = np.concatenate([10 * (i - 1) + np.arange(10) for i in (*self._ids, 1)])
        self.trunk: Array = np.array(model.inertias[1].toDynamicParameters())

    def regressor(self, position: Array, velocity: Array, acceleration: Array) -> Array:
        """Shape (N, V, 10 J + 10), for the links and then the trunk. Rates have shape (N, V)."""
        theirs = np.argsort(self._rows)
        rates = (np.ascontiguousarray(each[:, theirs]) for each in (velocity, acceleration))
        found = [
            pinocchio.computeJointTorqueRegressor(self._model, self._data, *state).copy()
            for state in zip(self._poses(position), *rates, strict=True)
        ]
        return np.array(found)[:, self._rows[:, None], self._columns]

    def momentum(self, position: Array) -> Array:
        """Shape (N, V, 3): the mass matrix's columns for the base's linear acceleration."""
        model, data = self._model, self._data
        found = [pinocchio.crba(model, data, pose)[:3].copy() for pose in self._poses(position)]
        return np.array(found).swapaxes(1, 2)[:, self._rows]

    def frames(self, position: Array, joints: list[int]) -> tuple[Array, Array]:
        """Some joints' frames (N, F, 4, 4), and their Jacobians (N, F, 6, V), linear first."""
        model, data, ids = self._model, self._data, [self._ids[joint] for joint in joints]
        frames = np.empty((len(position), len(ids), 4, 4))
        jacobians = np.empty((len(position), len(ids), 6, model.nv))
        aligned = pinocchio.LOCAL_WORLD_ALIGNED
        for row, pose in enumerate(self._poses(position)):
            pinocchio.computeJointJacobians(model, data, pose)
            for foot, index in enumerate(ids):
                frames[row, foot] = data.oMi[index].homogeneous
                jacobians[row, foot] = pinocchio.getJointJacobian(model, data, index, aligned)
        return frames, jacobians[..., self._rows]

    def _poses(self, position: Array) -> Array:
        poses = np.tile(pinocchio.neutral(self._model), (len(position), 1))
        poses[:, self._rows[:-6] + 1] = position
        return poses
