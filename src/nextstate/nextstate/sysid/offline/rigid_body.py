"""Pinocchio's terms for many states at once, and for inertias other than the description's."""

import numpy as np
import pinocchio

from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot


class RigidBody:
    """The links alone, without rotors or friction. States have shape (N, J). Not thread-safe."""

    def __init__(self, robot: Robot) -> None:
        self._model = pinocchio.buildModelFromXML(robot.description.simulation_urdf(robot.joints))
        self._data = self._model.createData()
        self._ids = [int(self._model.getJointId(name)) for name in robot.joints]
        self._ours = np.array([self._model.joints[i].idx_v for i in self._ids])
        self._theirs = np.argsort(self._ours)
        self._columns = np.concatenate([10 * (i - 1) + np.arange(10) for i in self._ids])

    def chains(self) -> Array:
        """Shape (J,): joints with different numbers meet only at the base, and move apart."""
        return np.array([self._model.supports[index][1] for index in self._ids])

    def set_bodies(self, bodies: Array) -> None:
        """Replace the inertias, shape (J, 10)."""
        for index, body in zip(self._ids, bodies, strict=True):
            self._model.inertias[index] = pinocchio.Inertia.FromDynamicParameters(body.copy())

    def set_gravity(self, gravity: Array) -> None:
        """Replace gravity, shape (3,), in the level frame that the robot file mounts it in."""
        self._model.gravity.linear = gravity

    def inverse(self, position: Array, velocity: Array, acceleration: Array) -> Array:
        """The torque that the links take, shape (N, J)."""
        states = zip(*self._rows(position, velocity, acceleration), strict=True)
        torques = [pinocchio.rnea(self._model, self._data, *state).copy() for state in states]
        return np.array(torques)[:, self._ours]

    def kinematics(self) -> Array:
        """Shape (J, 19): each joint's parent, its frame in the parent's, and its axis of motion."""
        model, rows = self._model, []
        for index, column in zip(self._ids, self._ours, strict=True):
            parent = [0, *self._ids].index(model.parents[index])
            frame = model.jointPlacements[index].homogeneous[:3]
            moves = pinocchio.computeJointJacobian(model, self._data, np.zeros(model.nq), index)
            rows.append([parent, *frame.ravel(), *moves.reshape(6, -1)[:, column]])
        return np.array(rows)

    def terms(self, position: Array, velocity: Array) -> tuple[Array, Array]:
        """The mass matrix (N, J, J), and the torque of gravity and motion (N, J)."""
        model, data = self._model, self._data
        mass, bias = np.empty((*position.shape, position.shape[1])), np.empty(position.shape)
        for i, (q, v) in enumerate(zip(*self._rows(position, velocity), strict=True)):
            mass[i] = pinocchio.crba(model, data, q)
            bias[i] = pinocchio.nonLinearEffects(model, data, q, v)
        mass = np.triu(mass) + np.triu(mass, 1).transpose(0, 2, 1)
        return self._square(mass), bias[:, self._ours]

    def regressor(self, position: Array, velocity: Array, acceleration: Array) -> Array:
        """Shape (N, J, 10 J): times the flattened bodies, it is the torque."""
        result = np.empty((*position.shape, len(self._columns)))
        for i, state in enumerate(zip(*self._rows(position, velocity, acceleration), strict=True)):
            result[i] = pinocchio.computeJointTorqueRegressor(self._model, self._data, *state)
        return result[:, self._ours[:, None], self._columns]

    def slopes(self, position: Array, velocity: Array, acceleration: Array) -> tuple[Array, Array]:
        """The torque's derivatives by position and by velocity, each of shape (N, J, J)."""
        by_position, by_velocity = np.empty((2, *position.shape, position.shape[1]))
        for i, state in enumerate(zip(*self._rows(position, velocity, acceleration), strict=True)):
            found = pinocchio.computeRNEADerivatives(self._model, self._data, *state)
            by_position[i], by_velocity[i] = found[:2]
        return self._square(by_position), self._square(by_velocity)

    def _rows(self, *states: Array) -> list[Array]:
        return [np.ascontiguousarray(state[:, self._theirs]) for state in states]

    def _square(self, matrices: Array) -> Array:
        return matrices[:, self._ours[:, None], self._ours]
