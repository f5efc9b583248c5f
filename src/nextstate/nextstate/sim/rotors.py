"""Rotor inertia and stiff servos for an engine that has neither, as torques that it is given."""

from typing import Any

import numpy as np
import pinocchio

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.sim.engine import BodyChanges, Drive, EffortLaw, Engine, Servos

_LEAST_DAMPING = 1e-9  # N m s/rad
_MOST_PIVOTS = 1000  # a few are usual; the cap only ends a cycle that rounding causes


class Rotors:
    """What the rotors and viscous damping take of a motor's torque during one physics step.

    A rotor takes its inertia times the joint's acceleration. The last step's acceleration will not
    do: that diverges once a rotor outweighs its link, as a wrist's does a hundredfold. So the
    coming acceleration is worked out, with dry friction and the joint limits.
    """

    def __init__(self, robot: Robot, urdf: str, parameters: BodyChanges, step: float) -> None:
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
        self._contact: Array | None = None

    def expect_contact(self, torque: Array) -> None:
        """Take it that contacts put this torque on the joints during the coming steps."""
        self._contact = torque[self._theirs]

    def passed_on(self, state: State, effort: Array) -> Array:
        """The torque that reaches the links, shape (J,)."""
        position, velocity = state.position[self._theirs], state.velocity[self._theirs]
        torque = effort[self._theirs] - self._damping * velocity
        acceleration = self._acceleration(position, velocity, torque)
        return np.asarray((torque - self._inertia * acceleration)[self._ours])

    def servo_effort(
        self, state: State, stalled: Array, damping: Array, limit: Array, outside: Array | float
    ) -> Array:
        """``clip(stalled - damping * velocity, -limit, limit)`` at the step's final velocity."""
        order, count = self._theirs, len(limit)
        position, velocity = state.position[order], state.velocity[order]
        torque = np.broadcast_to(outside, count)[order] - self._damping * velocity
        response, free, least, most = self._step_ahead(position, velocity, torque)
        give = 1 / np.maximum(damping[order], _LEAST_DAMPING)
        # A servo is one more bounded torque on its joint, which gives way like a damper.
        both = np.tile(response, (2, 2)) + np.diag(np.concatenate([0 * give, give]))
        torques = _resistance(
            both,
            np.concatenate([free, free - give * stalled[order]]),
            np.concatenate([least, -limit[order]]),
            np.concatenate([most, limit[order]]),
            np.concatenate([np.zeros(count, dtype=bool), limit[order] > 0]),
        )
        return np.asarray(torques[count:][self._ours])

    def is_stiff(self, position: Array, damping: Array) -> bool:
        """Whether an explicit torque of this damping could overshoot within one step."""
        return bool(self._response(position[self._theirs]).diagonal() @ damping[self._theirs] > 1)

    def _acceleration(self, position: Array, velocity: Array, torque: Array) -> Array:
        response, free, least, most = self._step_ahead(position, velocity, torque)
        final = free + response @ _resistance(response, free, least, most)
        return np.asarray((final - velocity) / self._step)

    def _step_ahead(
        self, position: Array, velocity: Array, torque: Array
    ) -> tuple[Array, Array, Array, Array]:
        """The response, the velocity if nothing resisted, and the bounds of what does."""
        bias = pinocchio.nonLinearEffects(self._model, self._data, position, velocity)
        if self._contact is not None:
            bias = bias - self._contact
        response = self._response(position)
        free = velocity + response @ (torque - bias)
        least = np.where(position >= self._upper, -np.inf, -self._friction)
        most = np.where(position <= self._lower, np.inf, self._friction)
        return response, free, least, most

    def _response(self, position: Array) -> Array:
        """The change of velocity for a torque."""
        upper = np.triu(pinocchio.crba(self._model, self._data, position))
        mass = upper + np.triu(upper, 1).T + np.diag(self._inertia)
        return np.asarray(self._step * np.linalg.inv(mass))


class RotorlessEngine(Engine):
    """An engine whose rotors and stiff servos are worked out by its ``Rotors``."""

    _rotors: Rotors

    def drive(self, drive: Drive) -> None:
        if not self.robot.servo.is_identity and (law := _servo_law(self, self._rotors, drive)):
            self.step(law)
        else:
            super().drive(drive)


def _servo_law(engine: Engine, rotors: Rotors, drive: Drive) -> EffortLaw | None:
    """The torque of servos that are too stiff to be explicit, for an engine that takes torques."""
    servos = Servos(engine, drive)
    if not rotors.is_stiff(engine.read_state().position, servos.final_damping):
        return None

    def law(state: State) -> Array:
        stalled, limit, outside = servos.next_step(state)
        return rotors.servo_effort(state, stalled, servos.final_damping, limit, outside) + outside

    return law


def _resistance(
    response: Array, free: Array, least: Array, most: Array, likely: Any = False
) -> Array:
    """The torque of dry friction and stops: a joint rests, or moves against the full bound.

    Murty's least-index pivoting. SciPy's bounded least squares would double a step's cost.
    ``likely`` marks the torques that are first tried within their bounds.
    """
    torque = np.where(free > 0, least, most)
    side = np.where(free > 0, -1.0, 1.0) * (least < most)  # which bound a moving joint is at
    resting = ~np.isfinite(torque) | likely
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
