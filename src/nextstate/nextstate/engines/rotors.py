"""Rotor inertia for an engine that has none, as a torque that the engine is given."""

import numpy as np
import pinocchio

from nextstate.arrays import Array
from nextstate.engines.engine import Parameters
from nextstate.robot.robot import Robot
from nextstate.ticks import State

_MOST_PIVOTS = 1000  # a few are usual; the cap only ends a cycle that rounding causes


class Rotors:
    """What the rotors and viscous damping take of a motor's torque during one physics step.

    A rotor takes its inertia times the joint's acceleration. The last step's acceleration will not
    do: that diverges once a rotor outweighs its link, as a wrist's does a hundredfold. So the
    coming acceleration is worked out, with dry friction and the joint limits.
    """

    def __init__(self, robot: Robot, urdf: str, parameters: Parameters, step: float) -> None:
        self._model = model = pinocchio.buildModelFromXML(urdf)
        model.gravity.linear = np.array(parameters.gravity)
        self._data = model.createData()
        self._step = step
        # Arrays are in Pinocchio's joint order from here on.
        self._ours = np.array([model.joints[model.getJointId(name)].idx_v for name in robot.joints])
        self._theirs = np.argsort(self._ours)
        given = parameters.rotor_inertia
        rotors = (robot.rotor_inertia if given is None else given)[self._theirs]
        self._damping = robot.dynamics.damping[self._theirs]
        self._inertia = rotors + step * self._damping  # damping acts on the step's final velocity
        self._friction = np.array(model.friction)
        self._lower = np.array(model.lowerPositionLimit)
        self._upper = np.array(model.upperPositionLimit)

    def passed_on(self, state: State, effort: Array) -> Array:
        """The torque that reaches the links, shape (J,)."""
        position, velocity = state.position[self._theirs], state.velocity[self._theirs]
        torque = effort[self._theirs] - self._damping * velocity
        acceleration = self._acceleration(position, velocity, torque)
        return np.asarray((torque - self._inertia * acceleration)[self._ours])

    def _acceleration(self, position: Array, velocity: Array, torque: Array) -> Array:
        upper = np.triu(pinocchio.crba(self._model, self._data, position))
        mass = upper + np.triu(upper, 1).T + np.diag(self._inertia)
        bias = pinocchio.nonLinearEffects(self._model, self._data, position, velocity)
        response = self._step * np.linalg.inv(mass)  # change of velocity for a torque
        free = velocity + response @ (torque - bias)
        least = np.where(position >= self._upper, -np.inf, -self._friction)
        most = np.where(position <= self._lower, np.inf, self._friction)
        final = free + response @ _resistance(response, free, least, most)
        return np.asarray((final - velocity) / self._step)


def _resistance(response: Array, free: Array, least: Array, most: Array) -> Array:
    """The torque of dry friction and stops: a joint rests, or moves against the full bound.

    Murty's least-index pivoting. SciPy's bounded least squares would double a step's cost.
    """
    torque = np.where(free > 0, least, most)
    side = np.where(free > 0, -1.0, 1.0) * (least < most)  # which bound a moving joint is at
    resting = ~np.isfinite(torque)
    for _ in range(_MOST_PIVOTS):
        if resting.any():
            torque[resting] = 0.0
            drift = (free + response @ torque)[resting]
            torque[resting] = -np.linalg.solve(response[resting][:, resting], drift)
        bounded = np.minimum(np.maximum(torque, least), most)
        wrong = np.where(resting, bounded != torque, (free + response @ torque) * side > 0)
        if not wrong.any():
            break
        joint = wrong.argmax()
        resting[joint] = not resting[joint]
        side[joint] = np.sign(torque[joint] - bounded[joint])
        torque[joint] = bounded[joint]
    return torque
