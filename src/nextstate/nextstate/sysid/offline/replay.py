"""Simulates windows of a log from their first state and their commands alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.kernels import (
    OwnStack,
    Stack,
    kernel,
)
from nextstate.sysid.offline.actuation import Actuation, dry_friction, on_axes, on_joints
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.windows import Windows

# (step, position, velocity) to a torque that is added to the motors', each of shape (W, J).
ExtraTorque = Callable[[int, Array, Array], Array]

_SWEEPS = 3  # of the friction solver, which starts from the last step's answer
_FASTEST = 1e3  # rad/s; keeps a hopeless model's numbers finite


@dataclass(frozen=True)
class Prediction:
    """Shape (W, H + 1, J), like the windows' own states."""

    position: Array
    velocity: Array


def replay(
    rigid: RigidBody, parameters: Parameters, windows: Windows, extra: ExtraTorque | None = None
) -> Prediction:
    """The motion that parameters predict. Joint limits and contacts are not simulated."""
    rigid.set_bodies(parameters.bodies)
    motion = _Motion(parameters.batch(), windows)
    states = [motion.reading()]
    for step in range(windows.steps):
        _advance(rigid, motion, step, extra)
        states.append(motion.reading())
    return Prediction(*(np.stack(signal, axis=1)[..., 0] for signal in zip(*states, strict=True)))


def replay_changes(
    rigid: RigidBody, parameters: Parameters, changes: Array, windows: Windows, steps: list[int]
) -> tuple[Array, Array]:
    """Positions after some steps (W, S, J), and how small ``changes`` (P, C) move them (..., C).

    The changed copies run beside the original and share its linearised rigid-body terms, so
    Pinocchio is called no more often for a hundred of them than for one.
    """
    rigid.set_bodies(parameters.bodies)
    motion = _Motion(parameters.batch(), windows)
    changes = np.pad(changes, ((0, 0), (1, 0)))  # differences are from an unchanged copy
    copies = _Motion(parameters.batch(changes), windows)
    body_changes = changes[parameters.slices()["bodies"]]
    positions, moves = [], []
    for step in range(max(steps)):
        position, velocity = motion.middle()
        mass, bias, response = _advance(rigid, motion, step)
        acceleration = motion.acceleration
        state = position[..., 0], velocity[..., 0], acceleration[..., 0]
        by_position, by_velocity = rigid.slopes(*state)
        their_position, their_velocity = copies.middle()
        their_bias = bias + rigid.regressor(*state) @ body_changes
        their_bias += by_position @ (their_position - position)
        their_bias += by_velocity @ (their_velocity - velocity)
        held_back = copies.added_inertia(step, acceleration)
        copies.advance(step, mass, their_bias, response, held_back[..., :1] - held_back)
        if step + 1 in steps:
            read = copies.reading()[0]
            positions.append(motion.reading()[0][..., 0])
            moves.append(read[..., 1:] - read[..., :1])
    return np.stack(positions, axis=1), np.stack(moves, axis=1)


def _advance(
    rigid: RigidBody, motion: "_Motion", step: int, extra: ExtraTorque | None = None
) -> tuple[Array, Array, Array]:
    """Take one step of a batch of one, and return the rigid-body terms that it used."""
    position, velocity = (state[..., 0] for state in motion.middle())
    mass, bias = rigid.terms(position, velocity)
    identity = np.eye(bias.shape[1])[None]
    response = np.asarray(np.linalg.inv(mass + motion.added_inertia(step, identity)), float)
    torque = 0.0 if extra is None else extra(step, position, velocity)[..., None]
    motion.advance(step, mass, bias[..., None], response, torque)
    return mass, bias[..., None], response


class _Motion:
    """A second-order integrator with sticking friction. States have shape (W, J, C)."""

    def __init__(self, batch: Parameters, windows: Windows) -> None:
        self._batch, self._h = batch, windows.step
        self._motors = Actuation(batch, windows)
        self._slack = windows.heading[..., None] * batch.backlash / 2  # motor minus reading
        self._position = windows.position[:, 0, :, None] + self._slack
        zero = np.zeros_like(self._position)
        self._velocity = windows.velocity[:, 0, :, None] + zero
        self.acceleration = (windows.velocity[:, 1, :, None] - self._velocity) / self._h
        self._friction = -1e9 * np.sign(on_axes(batch, self._velocity))

    def reading(self) -> tuple[Array, Array]:
        """The position and velocity that would be logged."""
        return self._position - self._slack, self._velocity

    def middle(self) -> tuple[Array, Array]:
        """The state expected half a step on."""
        half = self._h / 2
        return self._position + half * self._velocity, self._velocity + half * self.acceleration

    def added_inertia(self, step: int, acceleration: Array) -> Array:
        """The torque that rotors, and the implicit part of damping, take for an acceleration."""
        batch = self._batch
        inertia = batch.rotor_inertia + self._h / 2 * batch.viscous
        rotors = on_joints(batch, inertia * on_axes(batch, acceleration))
        return np.asarray(rotors + self._motors.servo_inertia(step) * acceleration)

    def advance(
        self, step: int, mass: Array, bias: Array, response: Array, extra: Array | float
    ) -> None:
        """``response`` is the inverse of the mass matrix with ``added_inertia``."""
        batch, h, before = self._batch, self._h, self._velocity
        position, velocity = self.middle()
        torque = self._motors.torque(slice(step, step + 1), position - self._slack, before)
        torque += extra - bias - on_joints(batch, batch.viscous * on_axes(batch, before))
        most = dry_friction(batch, velocity, bias + mass @ self.acceleration)
        after = self._with_friction(before + h * response @ torque, h * response, most)
        after = np.minimum(np.maximum(after, -_FASTEST), _FASTEST)
        travel = h / 2 * (before + after)
        self._position = self._position + travel
        self._velocity, self.acceleration = after, (after - before) / h
        play = batch.backlash / 2
        self._slack = np.minimum(np.maximum(self._slack + travel, -play), play)

    def _with_friction(self, free: Array, response: Array, most: Array) -> Array:
        """The final velocity: each axis rests, or slides against the full friction."""
        batch = self._batch
        self._friction = np.ascontiguousarray(np.minimum(np.maximum(self._friction, -most), most))
        speed, drift = on_axes(batch, self._velocity), on_axes(batch, free)
        _solve_friction(self._friction, most, batch.axes @ response @ batch.axes.T, speed, drift)
        return np.asarray(free + response @ on_joints(batch, self._friction))


@kernel
def _solve_friction(
    friction: OwnStack, most: Stack, coupling: Stack, velocity: Stack, drift: Stack
) -> None:
    """Projected Gauss-Seidel, on shape (W, K, C). ``drift`` is the final velocity without friction.

    An axis that stops within the step has met the old direction's friction until then, which
    leaves less for the new direction.
    """
    windows, axes, copies = friction.shape
    for w in range(windows):
        for _ in range(_SWEEPS if axes > 1 else 1):
            for k in range(axes):
                mobility, slips = coupling[w, k, k], np.dot(coupling[w, k].copy(), friction[w])
                for c in range(copies):
                    heading, speed = -1.0 if velocity[w, k, c] < 0 else 1.0, abs(velocity[w, k, c])
                    to_stop = ((drift[w, k, c] + slips[c]) / mobility - friction[w, k, c]) * heading
                    overshoot = max((most[w, k, c] - to_stop) * mobility, 0.0)
                    share = speed / (speed + overshoot + 1e-300)
                    braking = max(to_stop, most[w, k, c] * (2 * share - 1))
                    friction[w, k, c] = -heading * min(braking, most[w, k, c])
