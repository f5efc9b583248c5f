"""How a robot's next velocity answers to its joint torques, with its feet where they are."""

import copy
from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.linalg.lapack import dposv

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot

_CONTACT_DAMPING = 100.0  # 1/s, of MuJoCo's default contact
CAUTION = 0.02  # against torques that only press the feet against each other


@dataclass(frozen=True)
class StepResponse:
    """Velocities have shape (V,): the base's, then the joints', as in ``Scene.coordinates``."""

    gain: Array  # shape (V, J): the change in velocity after one tick, per N m
    mass: Array  # shape (V, V)
    free: Array  # shape (J,): each joint's own gain if nothing held it
    travel: int = 0  # how many of the velocities are the base's linear ones

    def effort_for(self, change: Array, caution: float = CAUTION, base: float = 1.0) -> Array:
        """The torque that leaves the least kinetic energy in the miss of a change in velocity.

        The energy of the base's travel counts ``base`` times.
        """
        weighted = self.gain.T.dot(self.mass)
        if base != 1.0 and self.travel:
            weighted[:, : self.travel] += (base - 1) * self.mass[0, 0] * self.gain[: self.travel].T
        normal = weighted.dot(self.gain)
        diagonal = normal.reshape(-1)[:: len(normal) + 1]
        diagonal += caution * self.free
        return np.asarray(dposv(normal, weighted.dot(change))[1])


class Responses:
    """Linearises the description. That takes one physics step, and differences take J ticks."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._floating = _WithContacts(robot) if robot.has_contacts else None

    def at(self, state: State, command: Array) -> StepResponse:
        """Near a state, under a command, which decides which feet carry load."""
        if self._floating:
            return self._floating.at(state, command)
        period, mass = self._robot.period, self._robot.dynamics.mass_matrix(state.position)
        return StepResponse(period * np.linalg.inv(mass), mass, period**2 / mass.diagonal())


class _WithContacts:
    def __init__(self, robot: Robot) -> None:
        self._robot, self._scene = robot, robot.scene
        self._model = copy.copy(self._scene.model)
        self._data = mujoco.MjData(self._model)
        period, dofs = robot.period, self._scene.dofs
        # Damping and stiffness act like added inertia over one tick.
        damping, stiffness = self._model.dof_damping.copy(), np.zeros(self._model.nv)
        damping[dofs] += robot.servo.damping
        stiffness[dofs] += robot.servo.stiffness
        self._held = np.diag(period / 2 * damping + period**2 / 6 * stiffness)
        self._impulses = period * np.eye(self._model.nv)[:, dofs]
        self._own_cells = dofs * (self._model.nv + 1)  # the joints', on the diagonal

    def at(self, state: State, command: Array) -> StepResponse:
        model, data = self._model, self._data
        data.qpos[:], data.qvel[:] = self._scene.coordinates(state)
        data.ctrl[:] = command
        data.qacc_warmstart.fill(0.0)
        mujoco.mj_forward(model, data)
        mass = np.empty_like(self._held)
        mujoco.mj_fullM(model, data, mass)
        inertia = mass + self._held
        own = inertia.take(self._own_cells)
        first = data.ne + data.nf  # a joint's dry friction gives way, so it holds nothing
        if data.nefc > first:
            rows = data.efc_J.reshape(-1, len(mass))[first : data.nefc]
            firmness = data.efc_D[first:] * (data.efc_force[first:] != 0.0)
            firmness *= 1 + _CONTACT_DAMPING * self._robot.period / 2
            inertia += (rows.T * firmness).dot(rows)
        gain, travel = dposv(inertia, self._impulses)[1], 2 if self._scene.planar else 3
        return StepResponse(gain, mass, self._robot.period**2 / own, travel)
