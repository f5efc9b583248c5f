"""From command to joint torque, for a batch of C parameter sets. States have shape (N, J, C)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nextstate.core.arrays import Array
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.windows import Windows, margins

_NEGLIGIBLE = 1e-5  # weight of a past command


class Actuation:
    """The motors of some windows. ``at`` picks steps; N is the windows times those steps."""

    def __init__(
        self,
        batch: Parameters,
        windows: Windows,
        gravity: Array | None = None,
        centred: bool = False,
    ) -> None:
        """``gravity`` (N, J, 1) is the servos' compensation, where the poses never change.

        ``centred`` takes the mean under a triangle about each step's start, not over the step.
        """
        batch = batch.with_gain_in_servos()
        self._batch, self._windows, self._gravity = batch, windows, gravity
        weights = _command_weights(batch, windows.step, centred)
        felt = np.flatnonzero(weights.max(axis=(0, 2)) > _NEGLIGIBLE)
        used = slice(felt[0], felt[-1] + 1)
        self._weights = weights[:, used] / weights[:, used].sum(axis=1, keepdims=True)
        self._commands = sliding_window_view(windows.command, weights.shape[1], axis=1)[..., used]
        known = windows.log < len(batch.log_stiffness)
        scale = batch.log_stiffness[np.where(known, windows.log, 0)]
        self._stiffness = batch.stiffness * scale[:, None]  # (W, J, C)

    def strength(self, at: slice) -> Array:
        """Torque for each unit of command."""
        batch = self._batch
        if batch.drive == "position":
            return np.repeat(self._stiffness, self._count(at), axis=0)
        return batch.gain if batch.drive == "effort" else batch.damping

    def asked(self, at: slice, position: Array) -> Array:
        """The torque that the motors are asked for at standstill, before it saturates."""
        commands = self._commands[:, at].reshape(-1, *self._commands.shape[2:])
        acting = (commands.transpose(1, 0, 2) @ self._weights).transpose(1, 0, 2)
        if self._batch.drive == "position":
            acting = acting - position
        asked = np.multiply(self.strength(at), acting, order="C")
        if self._gravity is not None:
            asked += self._gravity
        elif self._batch.compensation is not None:  # a batch's poses differ by next to nothing
            asked += self._batch.compensation(position[..., 0])[..., None]
        return np.asarray(asked)

    def torque(self, at: slice, position: Array, velocity: Array) -> Array:
        """The motors' mean torque over a step."""
        batch = self._batch
        torque = np.minimum(
            np.maximum(self.asked(at, position), -batch.saturation), batch.saturation
        )
        if batch.drive != "effort":
            torque -= batch.damping * velocity
        return np.asarray((torque + batch.offset) * self._windows.powered[:, at].reshape(-1, 1, 1))

    def servo_inertia(self, step: int) -> Array:
        """What the servo adds to the inertia when a step is integrated by the trapezoid rule."""
        h = self._windows.step
        added = h / 2 * self._batch.damping + h**2 / 4 * self._stiffness
        return np.asarray(added * self._windows.powered[:, step, None, None])

    def _count(self, at: slice) -> int:
        return len(range(self._windows.steps)[at])


def dry_friction(batch: Parameters, velocity: Array, load: Array) -> Array:
    """The most that dry friction gives on each axis, (N, K, C). ``load`` is the links' torque."""
    count = load.shape[1]
    joints = batch.coulomb[:count] + batch.load_friction * np.abs(load)
    if batch.stribeck.any():
        fading = np.minimum(np.abs(velocity) / batch.stribeck_speed, 30.0)
        joints = joints * (1 + batch.stribeck * np.exp(-fading))
    if len(batch.axes) == count:
        return np.asarray(joints)
    shared = np.broadcast_to(batch.coulomb[count:], (len(joints), *batch.coulomb[count:].shape))
    return np.concatenate([joints, shared], axis=1)


def on_axes(batch: Parameters, values: Array) -> Array:
    """Joint speeds or accelerations as those of the axes."""
    return values if len(batch.axes) == values.shape[1] else batch.axes @ values


def on_joints(batch: Parameters, torque: Array) -> Array:
    """Torques on the axes as those on the joints."""
    return torque if batch.axes.shape[1] == torque.shape[1] else batch.axes.T @ torque


def _command_weights(batch: Parameters, step: float, centred: bool) -> Array:
    """Each held command's share in a step's mean, oldest first: (J, past + 1 + future, C)."""
    past, future = margins(step)
    ages = step * np.arange(past + 1, -future - 2 - centred, -1)
    since = np.maximum(ages[:, None] - np.clip(batch.delay, -future * step, past * step), 0.0)
    lag = np.maximum(batch.lag, 1e-9)[:, None]
    ramp = since + lag * np.expm1(-since / lag)  # the integral of the response to a step
    if centred:
        return np.asarray(-np.diff(since**2 / 2 - lag * ramp, 3, axis=1) / step**2)
    return np.asarray(np.diff(ramp, 2, axis=1) / step)
