"""A floating robot's equations of motion over one tick, with the contact forces projected out.

What is left is linear in the motors' torque, a load and friction, as on a fixed base. It does not
depend on the floor's grip or hardness, nor on how deep an estimated base seems to stand in it.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dtrtri

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.sim.floating.terms import (
    DRY,
    GRAVITY,
    MOMENT,
    PAIRS,
    PAYLOAD,
    PAYLOAD_WEIGHT,
    ROTOR,
    SECOND_MOMENT,
    TERMS,
    VISCOUS,
)

_HEIGHT_ERROR = 0.005  # m, of an estimated base
_LANDING_SPEED = 1.5  # m/s; a foot that could reach the floor within half a tick may bear load
_SLOPE = 0.08  # rad, of a floor that the base's estimator takes for level
_STOP_MARGIN = 0.01  # rad or m
_SLIDING = 0.2  # rad/s or m/s, from which dry friction has its full size
_RIGID = 1e-6  # a contact's compliance, in units of the robot's own at that point


@dataclass(frozen=True)
class Balance:
    """``actuation @ torque = needed + terms @ parameters``, in V rows that count alike.

    All fields may have a leading dimension of ticks.
    """

    actuation: Array  # shape (V, J)
    needed: Array  # shape (V,): what the description needs for the motion
    terms: Array  # shape (V, TERMS)
    restoring: Array  # shape (J,): the servos' mean torque under a command of zero, negated
    damping: Array  # shape (J,): their dampers' part of that

    @classmethod
    def stack(cls, ticks: Sequence["Balance"]) -> "Balance":
        """Many ticks as one."""
        return cls(
            *(np.array(field) for field in zip(*(vars(t).values() for t in ticks), strict=True))
        )

    def errors(self, torque: Array, coefficients: Array | None = None) -> Array:
        """What the motors' torque lacks to explain the motion, shape (V,)."""
        needed = self.needed if coefficients is None else self.needed + self.terms @ coefficients
        return np.asarray(needed - (self.actuation @ torque[..., None])[..., 0])


class Balances:
    """Evaluates the description's inverse dynamics in the middle of a tick."""

    def __init__(self, robot: Robot) -> None:
        self._robot, self._scene = robot, robot.scene
        scene = robot.scene
        self._model = model = copy.copy(scene.model)
        self._data = data = mujoco.MjData(model)
        data.qpos[:] = scene.coordinates(robot.at_rest())[0]
        mujoco.mj_kinematics(model, data)
        stance = np.hypot(*(data.geom_xpos[scene.soles] - data.xpos[scene.base_body])[:, :2].T)
        # A contact that is missed passes for a dead motor. One too many only costs information.
        reach = _HEIGHT_ERROR + _LANDING_SPEED * robot.period / 2 + _SLOPE * stance.max()
        model.geom_margin[scene.floor] += reach
        model.pair_margin[
            (model.pair_geom1 == scene.floor) | (model.pair_geom2 == scene.floor)
        ] += reach
        self._friction = model.dof_frictionloss[scene.dofs].copy()
        model.dof_frictionloss[:] = 0.0
        self._joints = model.dof_jntid[scene.dofs]
        self._carrier = model.body(robot.payload_link).id
        self._weight = -float(model.opt.gravity[2])
        self._viscosity = robot.max_effort / robot.max_velocity

    def over(self, before: State, after: State) -> Balance:
        """The balance of the tick between two states."""
        model, data, scene, robot = self._model, self._data, self._scene, self._robot
        period, dofs = robot.period, scene.dofs
        start, first = scene.coordinates(before)
        last = scene.velocity(after)
        # Encoders give the mean velocity. An estimated base's position jumps, so it does not.
        velocity, change = (first + last) / 2, last - first
        velocity[dofs] = speed = (after.position - before.position) / period
        # The mean pose along a cubic, as a simulator's explicit steps sample it.
        way = velocity * (1 - 1 / scene.substeps) / 2 - change / 12
        data.qpos[:], data.qvel[:], data.qacc[:] = start, velocity, change / period
        mujoco.mj_integratePos(model, data.qpos, way, period)
        model.jnt_margin[self._joints] = (
            _STOP_MARGIN + period * (abs(speed) + abs(change[dofs]) / 4) / 2
        )
        mujoco.mj_inverse(model, data)

        count, sliding = len(dofs), np.tanh(speed / _SLIDING)
        columns = np.zeros((model.nv, count + 1 + TERMS))
        columns[dofs, np.arange(count)] = 1.0
        needed, terms = columns[:, count], columns[:, count + 1 :]
        needed[:] = data.qfrc_inverse + data.qfrc_constraint
        needed[dofs] += self._friction * sliding
        terms[dofs, DRY] = robot.max_effort * sliding
        terms[dofs, VISCOUS] = self._viscosity * speed
        terms[dofs, ROTOR] = robot.inertia * data.qacc[dofs]
        self._write_loads(terms)
        rows = self._projection().dot(columns)
        damping = robot.servo.damping * speed
        restoring = robot.servo.stiffness * data.qpos[scene.positions] + damping
        return Balance(rows[:, :count], rows[:, count], rows[:, count + 1 :], restoring, damping)

    def _write_loads(self, terms: Array) -> None:
        model, data, body = self._model, self._data, self._carrier
        moves, turns = np.empty((2, 3, model.nv))
        mujoco.mj_jacBodyCom(model, data, moves, turns, body)
        felt = moves.dot(data.qacc)
        felt[2] += self._weight
        spin = _crossing(turns.dot(data.qvel))
        swing = _crossing(turns.dot(data.qacc)) + spin.dot(spin)
        moment = moves.T.dot(swing) - turns.T.dot(_crossing(felt))
        axes = data.xmat[body].reshape(3, 3)
        terms[:, PAYLOAD], terms[:, MOMENT] = felt.dot(moves), moment.dot(axes)
        torques = _TORQUE_BY_PAIR.dot(axes.T.dot(swing).dot(axes).ravel())
        terms[:, SECOND_MOMENT] = turns.T.dot(axes.dot(torques))
        terms[:, PAYLOAD_WEIGHT] = self._weight * moves[2]
        mujoco.mj_jacSubtreeCom(model, data, moves, self._scene.base_body)
        terms[:, GRAVITY] = self._weight * self._scene.mass * moves[2]

    def _projection(self) -> Array:
        """From forces to the accelerations that contacts and stops leave, scaled by energy."""
        model, data = self._model, self._data
        mass = np.empty((model.nv, model.nv))
        mujoco.mj_fullM(model, data, mass)
        scale: Array = dtrtri(dpotrf(mass, lower=1)[0], lower=1)[0]
        if not data.nefc:
            return scale
        held = data.efc_J.reshape(-1, model.nv)[: data.nefc].dot(scale.T)
        held /= np.sqrt((held * held).sum(1, keepdims=True)) + 1e-12
        stiffness = held.T.dot(held) / _RIGID
        stiffness.reshape(-1)[:: model.nv + 1] += 1.0
        return np.asarray(dposv(stiffness, scale)[1])


def _crossing(vector: Array) -> Array:
    """The matrix that takes its cross product with another."""
    x, y, z = vector.tolist()
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])


def _torque_by_pair() -> Array:
    """Shape (3, 6, 9): from a matrix A to ``r x A r``, for each product of r's coordinates."""
    unit = np.eye(3)
    each = np.einsum("iak,jb->kijab", np.cross(unit[:, None], unit), unit)
    both = each + each.swapaxes(1, 2) * (1 - unit)[..., None, None]
    return np.asarray(both[:, PAIRS[0], PAIRS[1]].reshape(3, 6, 9))


_TORQUE_BY_PAIR = _torque_by_pair()
