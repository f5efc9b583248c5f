"""The torque that a logged motion needs, set against the torque that the motors gave."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.sysid.offline.actuation import Actuation, dry_friction, on_axes, on_joints
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.windows import Windows

_ALL = slice(None)


class TorqueBalance:
    """Every step of some windows, N = W H in all. Results have shape (N, J, C) for a batch."""

    def __init__(self, rigid: RigidBody, windows: Windows) -> None:
        self.windows = windows
        count = windows.position.shape[2]
        position, velocity = windows.position, windows.velocity
        self.position = ((position[:, 1:] + position[:, :-1]) / 2).reshape(-1, count, 1)
        self.velocity = (np.diff(position, axis=1) / windows.step).reshape(-1, count, 1)
        self.acceleration = (np.diff(velocity, axis=1) / windows.step).reshape(-1, count, 1)
        states = (self.position, self.velocity, self.acceleration)
        self.regressor = rigid.regressor(*(state[..., 0] for state in states))
        self._gravity: Array | None = None

    def load(self, batch: Parameters) -> Array:
        """The torque that the links take."""
        bodies = batch.bodies.reshape(-1, batch.bodies.shape[-1])
        load = self.regressor.reshape(-1, len(bodies)) @ bodies
        return np.asarray(load.reshape(*self.position.shape[:2], -1))

    def dry_friction(self, batch: Parameters) -> Array:
        """The size of dry friction on each axis, shape (N, K, C)."""
        return dry_friction(batch, self.velocity, self.load(batch))

    def friction(self, batch: Parameters) -> Array:
        """Dry and viscous friction together, on each joint."""
        speed = on_axes(batch, self.velocity)
        return on_joints(batch, self.dry_friction(batch) * np.sign(speed) + batch.viscous * speed)

    def needed(self, batch: Parameters) -> Array:
        """The torque that the motion takes. It holds only where ``sliding`` does."""
        load, speed = self.load(batch), on_axes(batch, self.velocity)
        losses = dry_friction(batch, self.velocity, load) * np.sign(speed)
        losses += batch.viscous * speed + batch.rotor_inertia * on_axes(batch, self.acceleration)
        return np.asarray(load + on_joints(batch, losses))

    def given(self, batch: Parameters) -> Array:
        """The motors' torque."""
        return self._motors(batch).torque(_ALL, self.position, self.velocity)

    def asked(self, batch: Parameters) -> Array:
        """The motors' torque at standstill, before it saturates."""
        asked = self._motors(batch).asked(_ALL, self.position)
        return np.asarray(asked * self.windows.powered.reshape(-1, 1, 1))

    def command_error(self, batch: Parameters) -> Array:
        """Needed minus given, in the command's unit: in torque, a robot of no size would fit."""
        motors = self._motors(batch)
        error = self.needed(batch) - motors.torque(_ALL, self.position, self.velocity)
        return np.asarray(error / motors.strength(_ALL))

    def sliding(self, axes: Array) -> Array:
        """Shape (N, J): 1 where the direction of all the friction on a joint is known, else 0."""
        rest = np.repeat(self.windows.rest_speed, self.windows.steps, axis=0) @ np.abs(axes.T)
        unclear = np.abs(self.velocity[..., 0] @ axes.T) < rest
        return np.asarray(unclear @ np.abs(axes) == 0, dtype=float)

    def _motors(self, batch: Parameters) -> Actuation:
        if batch.compensation is None:
            return Actuation(batch, self.windows)
        if self._gravity is None:
            self._gravity = batch.compensation(self.position[..., 0])[..., None]
        return Actuation(batch, self.windows, self._gravity)
