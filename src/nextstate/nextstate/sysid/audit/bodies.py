"""The torque of the links, and how an ordinary reality gap can change it."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot
from nextstate.sysid.offline import inertias
from nextstate.sysid.offline.rigid_body import RigidBody

TILT = 0.05  # rad, the prior deviation of the mount about each level axis
NORMAL_TERMS = 6  # up to gravity's size; large ones are a mistake, and no longer a gap
_LOAD = NORMAL_TERMS  # the term of the payload's mass
_G = 9.81  # m/s^2
# Prior deviations and lower bounds, as shares of the description's values.
_MASS, _LEAST_MASS = 0.25, -0.6
_LIGHTER = 0.11  # descriptions leave parts out far more often than they add them
_INERTIA, _LEAST_INERTIA = 0.4, -0.7
_GRAVITY = 0.06
_MORE_GRAVITY = 0.3  # as a simulated gap may have; less of it would look like compensation
_LESS_COMPENSATION = 0.12  # as from a servo with a weak motor
_SHIFT = 0.15  # of a link's size, for its centre of mass
_PUSH = 0.05  # of the robot's weight
_PAYLOAD = 0.5  # of the robot's mass
_PAYLOAD_SIZE = 0.2  # of the robot's reach
_SMALL_PAYLOAD = 0.05  # of ``_PAYLOAD``: a tool that the fit may not notice as a mass


class BodyTerms:
    """The terms are two tilts, a steady push, gravity's size, a payload, and five for each link."""

    def __init__(self, robot: Robot, carrier: int) -> None:
        """``carrier`` is the body that may carry a payload."""
        self._robot = robot
        self._rigid = RigidBody(robot)
        self._described = bodies = robot.dynamics.body_parameters
        mass = np.maximum(bodies[:, 0], 1e-6)
        sizes = np.sqrt(np.maximum(bodies[:, [4, 6, 9]].sum(axis=1) / (2 * mass), 1e-6))
        offsets = self._rigid.kinematics()[1:, [4, 8, 12]]
        reach = np.linalg.norm(offsets, axis=1).sum() + sizes[carrier]
        self._basis = np.zeros((*bodies.shape, 10 + 5 * len(bodies)))
        self._basis[carrier, :, :10] = _payload(bodies[carrier], mass.sum(), reach)
        for index, body in enumerate(bodies):
            terms = self._basis[index, :, 10 + 5 * index : 15 + 5 * index]
            terms[:, 0], terms[4:, 1] = _MASS * body, _INERTIA * body[4:]
            terms[1:4, 2:] = (
                _SHIFT * mass[index] * max(sizes[index], reach / len(bodies)) * np.eye(3)
            )
        free, link = -np.inf, [_LEAST_MASS / _MASS, _LEAST_INERTIA / _INERTIA, *[-np.inf] * 3]
        first = [*[free] * NORMAL_TERMS, 0.0, *[free] * 9]
        self.least = np.array(first + link * len(bodies))
        self._any_body = np.diag((mass.sum() * np.tile(_powers(reach), (len(bodies), 1))).ravel())

    def terms(self, state: tuple[Array, Array, Array], down: Array) -> tuple[Array, Array, Array]:
        """The described torque and gravity's part of it, each (N, J), and the terms (N, J, P)."""
        rest = np.zeros_like(state[0])
        by_gravity = []
        for direction in (*level_axes(down), down):
            self._rigid.set_gravity(_G * direction)
            by_gravity.append(self._rigid.inverse(state[0], rest, rest))
        regressor = self._rigid.regressor(*state)
        changes = regressor @ self._basis.reshape(regressor.shape[2], -1)
        turned = np.stack(by_gravity, axis=2) * [TILT, TILT, _GRAVITY]
        dynamics, link = self._robot.dynamics, self._robot.payload_link
        pushed = np.array([dynamics.jacobian(pose, link).T for pose in state[0]])
        pushed *= _PUSH * _G * self._described[:, 0].sum()
        terms = np.concatenate([turned[..., :2], pushed, turned[..., 2:], changes], axis=2)
        return regressor @ self._described.ravel(), by_gravity[2], terms

    def any_terms(self, state: tuple[Array, Array, Array], down: Array) -> Array:
        """Shape (N, J, 10 J): the terms of any bodies at all on the same joints."""
        self._rigid.set_gravity(_G * down)
        return np.asarray(self._rigid.regressor(*state) @ self._any_body)

    def widths(self, values: Array, adds_gravity: bool, is_servo: bool) -> Array:
        """The priors' deviations. A payload's moments can be only as large as its mass allows."""
        widths = np.ones(len(values))
        masses = slice(_LOAD + 10, None, 5)
        widths[masses] = np.where(values[masses] < 0, _LIGHTER / _MASS, 1.0)
        if values[_LOAD - 1] > 0 and (is_servo or not adds_gravity):
            widths[_LOAD - 1] = (_LESS_COMPENSATION if adds_gravity else _MORE_GRAVITY) / _GRAVITY
        widths[_LOAD + 1 : _LOAD + 10] = values[_LOAD] + _SMALL_PAYLOAD
        return widths


def level_axes(down: Array) -> Array:
    """Shape (2, 3): the directions in which the two tilts turn gravity."""
    first = np.cross(down, np.eye(3)[np.argmin(np.abs(down))])
    first /= np.linalg.norm(first)
    return np.array([first, np.cross(down, first)])


def _powers(length: float) -> Array:
    return np.array([1.0, *[length] * 3, *[length**2] * 6])


def _payload(body: Array, mass: float, reach: float) -> Array:
    """Shape (10, 10): a point mass at a body's centre, and moments that move it about."""
    point = np.append(body[1:4] / max(body[0], 1e-6), 1.0)
    terms = np.diag(_powers(_PAYLOAD_SIZE * reach))
    terms[:, 0] = inertias.from_pseudo_inertia(np.outer(point, point))
    return np.asarray(_PAYLOAD * mass * terms)
