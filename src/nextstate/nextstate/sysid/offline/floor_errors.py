"""What no force on the feet can explain of a walker's motion.

A leg in the air gives its joints' own equations. With the forces on the other feet eliminated,
the trunk's six equations tie those legs' torques to the weight and to the IMU. Neither needs the
floor's shape, grip or hardness, nor an estimate of where the trunk is.
"""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import maximum_filter1d

from nextstate.core.arrays import Array, Mask
from nextstate.core.ticks import Base
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.floating_body import ANGULAR, LINEAR
from nextstate.sysid.offline.floor_balance import FloorBalance
from nextstate.sysid.offline.objective import TorqueErrors, bells
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.runs import GRAVITY
from nextstate.sysid.offline.torque_balance import TorqueBalance
from nextstate.sysid.offline.windows import Windows

# The errors' size to begin with, in the weight, and in the weight times the height.
_FORCE_ERROR, _MOMENT_ERROR, _TORQUE_ERROR = 0.02, 0.01, 0.005
_FINEST = 0.05  # of those
_UNKNOWN = 100.0  # times the weight: a force of which nothing is assumed
_TOUCHING = 0.06  # of the weight, from which a foot is on the floor
_CARRYING = 0.25  # of the weight; where the legs carry less, something else holds the trunk
SWINGING = 0.1  # rad/s, from which a trunk is not still
_STOP_MARGIN, _SATURATED = 0.02, 0.8  # rad or m; of the effort limit
# A gait repeats, and so do the model's errors. A log counts for no more than this.
_INDEPENDENT = 1.5  # s
# Faster errors come of a drive's filters and of vibration, and would make the links seem light.
_AVERAGE = 0.12  # s
_OUT_OF_PLANE = [-5, -3, -1]  # rows that a planar base's guide takes


class FloorErrors(TorqueErrors):
    """Rows of V, each over its own noise. At first, every foot may be down."""

    def __init__(self, robot: Robot, windows: Windows, start: Parameters) -> None:
        self._robot, self._balance = robot, FloorBalance(robot, windows)
        self.parts = [self._balance]
        self.repeats = max(len(windows) * windows.seconds / _INDEPENDENT, 1.0)
        count, self._weight = len(robot.joints), GRAVITY * robot.scene.mass
        self.size, self.chains = np.ones(count + 6), np.zeros(count + 6)
        self._mean = bells(windows.steps, _AVERAGE / windows.step)
        self._valid = np.tile(np.arange(windows.steps) > 0, len(windows))
        self._first_noise = np.full(count + 6, _TORQUE_ERROR * self._weight * robot.scene.height)
        self._first_noise[ANGULAR] *= _MOMENT_ERROR / _TORQUE_ERROR
        self._first_noise[LINEAR] = _FORCE_ERROR * self._weight
        self._noise = self._first_noise.copy()
        self._down = np.ones(self._balance.feet.shape[:2], dtype=bool)
        self._hanging = np.repeat(find_hanging(robot, self._balance, start), windows.steps)[:, None]
        self._project(start)

    def averaged(self, signal: Callable[[TorqueBalance], Array]) -> Array:
        return self._smoothed(signal(self._balance))

    def follow(self, parameters: Parameters) -> None:
        """Find the feet that are in the air, and each row's noise, from a fit's parameters."""
        balance, outside = self._balance, self._balance.outside(parameters.batch())
        feet = self._weight * balance.feet.reshape(len(outside), -1, outside.shape[1])
        ways = np.concatenate([feet, self._other_unknowns(parameters)], axis=1) / self._noise
        normal = ways @ ways.swapaxes(1, 2) + np.eye(ways.shape[1])
        found = np.linalg.solve(normal, ways @ (outside / self._noise[:, None]))
        forces = found[:, : feet.shape[1], 0].reshape(*balance.feet.shape[:3])
        loaded = (np.linalg.norm(forces, axis=2) > _TOUCHING) & self._valid[:, None]
        # A foot that lands or leaves bears too little to show, and enough to mislead.
        self._down = maximum_filter1d(loaded, 3, axis=0) & ~self._hanging
        for _ in range(2):
            self._project(parameters)
            errors = np.abs((self._whitening @ outside)[..., 0]) / (self._shown + 1e-9)
            for row, shown in enumerate(self._shown.T > 0.3):
                usual = np.median(errors[shown, row]) / 0.675 if shown.sum() > 20 else 1.0
                self._noise[row] = max(usual * self._noise[row], _FINEST * self._first_noise[row])
        self._project(parameters)

    def _of(self, batch: Parameters) -> Array:
        """Over the motors' strength, or else a robot of no size would fit best."""
        start, strength = self._projected_at, batch.gain / self._projected_at.gain[:, None]
        if start.drive != "effort":
            term = "stiffness" if start.drive == "position" else "damping"
            strength = strength * getattr(batch, term) / getattr(start, term)[:, None]
        scale = np.vstack([strength, *[np.exp(np.log(strength).mean(axis=0))] * 6])
        return self._smoothed(self._whitening @ self._balance.outside(batch) / scale)

    def _smoothed(self, rows: Array) -> Array:
        by_window = rows.reshape(-1, self._mean.shape[1], rows[0].size)
        return np.asarray(self._mean @ by_window).reshape(-1, *rows.shape[1:])

    def _project(self, parameters: Parameters) -> None:
        balance, self._projected_at = self._balance, parameters
        sticking = np.pad(balance.sticking * parameters.coulomb, ((0, 0), (0, 6)))
        noise = np.hypot(self._noise, sticking)
        feet = _UNKNOWN * self._weight * balance.feet * self._down[..., None, None]
        ways = [feet.reshape(len(noise), -1, noise.shape[1]), self._other_unknowns(parameters)]
        kept = (
            _remainder(np.concatenate(ways, axis=1) / noise[:, None]) * self._valid[:, None, None]
        )
        self._shown = np.linalg.norm(kept, axis=2)
        self.counted = self._smoothed(self._shown)
        self._whitening = kept / noise[:, None]

    def _other_unknowns(self, parameters: Parameters) -> Array:
        """Shape (N, V, V): end stops, torque limits, and whatever holds or guides the trunk."""
        robot, balance = self._robot, self._balance
        position, asked = balance.position[..., 0], balance.given(parameters.batch())[..., 0]
        limited = np.maximum(robot.lower - position, position - robot.upper) > -_STOP_MARGIN
        limited |= np.abs(asked) > _SATURATED * parameters.gain * robot.max_effort
        unknown = np.zeros((len(position), position.shape[1] + 6), dtype=bool)
        unknown[:, :-6] = maximum_filter1d(limited, 3, axis=0)
        unknown[:, -6:] = self._hanging
        unknown[:, _OUT_OF_PLANE] |= robot.scene.planar
        return np.asarray(_UNKNOWN * self._weight * unknown[..., None] * np.eye(unknown.shape[1]))


def find_hanging(robot: Robot, balance: FloorBalance, start: Parameters) -> Mask:
    """Shape (W,): whether the legs are unloaded. Over a window, a wrong delay's errors cancel."""
    windows, feet = balance.windows, balance.feet[:, :, :3, :-6]
    outside = balance.outside(start.batch())[:, :-6, 0]
    carrying = GRAVITY * robot.scene.mass * np.einsum("nfiv,ni->nv", feet, balance.up)
    found, full = (
        each.reshape(len(windows), windows.steps, -1)[:, 1:].mean(axis=1)
        for each in (outside, carrying / feet.shape[1])
    )
    least = _CARRYING * np.sum(full**2, axis=1)
    # Under a still trunk, only a torque that pushes the feet down is a load: end stops do not.
    turning = Base.of(windows.base[..., : Base.SIZE]).angular_velocity.std(axis=1).max(axis=1)
    is_idle = (turning < SWINGING) & (np.sum(found * full, axis=1) < least)
    return np.asarray(is_idle | (np.sum(found**2, axis=1) < _CARRYING * least))


def _remainder(ways: Array) -> Array:
    """Shape (N, V, V): it whitens unit noise plus any sum of the ways, shape (N, K, V)."""
    sizes, axes = np.linalg.eigh(ways.swapaxes(1, 2) @ ways)
    return np.asarray(axes / np.sqrt(1 + np.maximum(sizes, 0))[:, None] @ axes.swapaxes(1, 2))
