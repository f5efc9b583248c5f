"""What the motors are sent: the stack's latest command, or damping once that is too old."""

import math

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import JointCommand
from nextstate.robot.robot import Robot
from nextstate.safety.postures import passive_gains
from nextstate_unitree.models import Model

_TIMEOUT = 0.08  # s, so that the motors damp within 0.1 s of the stack's end
_LEAST_TIMEOUT = 2.5  # of the stack's periods
_GENTLE = 0.2  # of a motor's most effort
_ABSURD = 1e4  # in any SI unit
# For motors that the robot file leaves out, which its simulation has locked near zero.
_WAIST_GAINS, _ARM_GAINS = (200.0, 5.0), (40.0, 1.5)  # N m/rad and N m s/rad
_PARKING_SPEED = 0.5  # rad/s
_FIELDS = ("q", "dq", "kp", "kd", "tau")


class LowCommander:
    """Silent until the first command, and never after it. ``now`` is in s on a steady clock."""

    def __init__(self, robot: Robot, model: Model) -> None:
        self._model, self._max_effort = model, robot.max_effort
        self.timeout = max(_TIMEOUT, _LEAST_TIMEOUT * robot.period)
        self._ours = [model.motors.index(name) for name in robot.joints]
        # Rows as in ``_FIELDS``, and a column for each motor.
        self._parked = np.zeros((len(_FIELDS), len(model.motors)))
        self._parked[2:4] = np.transpose(
            [_WAIST_GAINS if "waist" in name else _ARM_GAINS for name in model.motors]
        )
        self._damping = np.zeros_like(self._parked)
        self._damping[3] = self._parked[3]
        self._damping[3, self._ours] = (
            passive_gains(robot).damping if robot.has_free_base else robot.servo.damping
        )
        self._rows: Array | None = None
        self._heard = -math.inf
        self._packed: tuple[Array, int, bytes] | None = None

    def is_timed_out(self, now: float) -> bool:
        """Whether it damps for want of commands."""
        return self._rows is not None and now - self._heard > self.timeout

    def take(self, command: JointCommand, position: Array, now: float) -> None:
        """``position`` is that of all the model's motors. An absurd command counts as none.

        So does a first one that is not gentle: its sender thinks that it has had the robot.
        """
        effort = np.clip(command.effort, -self._max_effort, self._max_effort)
        gains = command.gains
        ours = np.array(
            [command.position, command.velocity, gains.stiffness, gains.damping, effort]
        )
        if not np.abs(ours).max() < _ABSURD:
            return
        pull = gains.stiffness * (command.position - position[self._ours]) + effort
        if self._rows is None and (np.abs(pull) > _GENTLE * self._max_effort).any():
            return
        rows = self._damping.copy()
        if gains.stiffness.any():
            was_held = self._rows is not None and self._rows[2].any() and not self.is_timed_out(now)
            step = _PARKING_SPEED * min(now - self._heard, self.timeout)
            parking = self._parked[0] if was_held else position
            self._parked[0] = parking - np.clip(parking, -step, step)
            rows = self._parked.copy()
        rows[:, self._ours] = ours
        self._rows, self._heard = rows, now

    def forget(self) -> None:
        """Be silent again, since another controller has the robot."""
        self._rows = None

    def expire(self) -> None:
        """Damp from now."""
        self._heard = -math.inf

    def message(self, mode_machine: int, now: float) -> bytes | None:
        """A ``LowCmd``. A G1 wants its state's ``mode_machine`` back."""
        if self._rows is None:
            return None
        rows = self._damping if self.is_timed_out(now) else self._rows
        if not (self._packed and self._packed[0] is rows and self._packed[1] == mode_machine):
            self._packed = rows, mode_machine, self._pack(rows, mode_machine)
        return self._packed[2]

    def _pack(self, rows: Array, mode_machine: int) -> bytes:
        layout = self._model.command
        fields = {**dict(zip(_FIELDS, rows.tolist(), strict=True)), **self._model.constants}
        fields |= {"mode": [1] * rows.shape[1], "mode_machine": [mode_machine]}  # 1 enables a motor
        values: list[float] = [0] * layout.count
        for name, given in fields.items():
            for place, value in zip(layout.places.get(name, ()), given, strict=False):
                values[place] = value
        return layout.pack(values)
