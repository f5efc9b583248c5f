"""Noticing a frozen encoder on a torque robot, by the motion that its joint should have made.

Feedback through such an encoder drives its joint away within some 0.2 s.
"""

import numpy as np

from nextstate.control.prior import missing_rotor, usual_payload
from nextstate.core.arrays import Array, Mask
from nextstate.core.ticks import Measurement, State
from nextstate.robot.robot import Robot

_SMOOTHING, _BASELINE_TIME = 0.04, 0.1  # s
_MEMORY = 1.0  # s; a torque that builds up more slowly may be a press on an obstacle
_MOST_TRAVEL = 0.02  # rad
_SLIDING = 0.1  # rad/s, in the baseline: gears that rattle are faster for a moment
_ONWARD = 0.4  # of the torque that turns a joint round, what it takes to keep it sliding
_MODEL_ERROR = 0.3  # of a change in the described torque
_GRIP = 0.5  # times ``max_contact_force``, by which a surface's friction may hold the tool


class UnseenMotion:
    """While a joint's reading stands, the torque that it gets beyond its friction is integrated.

    Only changes since the reading stopped count, so a constant load does not matter.
    """

    def __init__(self, robot: Robot, friction: Array) -> None:
        """``friction`` is a change of effort that surely turns each joint round."""
        self._robot, self._friction = robot, friction
        self._inertia = robot.inertia + missing_rotor(robot)
        self._payload = usual_payload(robot)
        self._grip = _GRIP * robot.spec.safety.max_contact_force
        times = np.array([_SMOOTHING, _BASELINE_TIME, _MEMORY])
        self._fast, self._slow, self._leak = (-np.expm1(-robot.period / times)).tolist()
        self._last: State | None = None
        self._seconds = 0.0  # in control
        self._speed, self._travel, self._variance = np.zeros((3, len(friction)))
        self._velocity, self._command = np.zeros((2, len(friction)))  # smoothed
        # Rows as from ``_signals``: their recent means, and those from when each joint last moved.
        self._baseline, self._anchor = np.zeros((2, 5, len(friction)))

    def update(self, measurement: Measurement, command: Array, is_touching: bool) -> Mask:
        """Take a state and the command that answered it, and say which joints are frozen."""
        state, last, self._last = measurement.state, self._last, measurement.state
        if last is None:
            self._velocity, self._command = state.velocity, command
            self._baseline = self._anchor = self._signals(state, command, is_touching)
            return np.zeros(len(command), bool)
        now, still = self._signals(state, command, is_touching), state.position == last.position
        # The last reading that changed may have been cut short, so the baseline is the one before.
        leaked = self._anchor + self._leak * (now - self._anchor)
        self._seconds += self._robot.period
        still &= self._seconds > _SMOOTHING + _BASELINE_TIME  # the first command may be noise
        self._anchor = np.where(still, leaked, self._baseline)
        self._baseline = self._baseline + self._slow * (now - self._baseline)
        self._baseline[4] = now[4]
        scatter = np.square(now[0] - self._baseline[0])
        self._variance += self._leak * ~still * (scatter - self._variance)
        period = self._robot.period
        gained = period * self._excess(now, still) / self._inertia
        self._speed = np.maximum(self._speed + gained, 0.0) * still
        self._travel = (self._travel + period * self._speed) * still
        return np.asarray(self._travel > _MOST_TRAVEL * self._robot.radian)

    def _signals(self, state: State, command: Array, is_touching: bool) -> Array:
        """Unexplained torque, described torque, a payload's for each kg, velocity, and grip."""
        robot = self._robot
        acceleration = self._fast / robot.period * (state.velocity - self._velocity)
        self._velocity = self._velocity + robot.period * acceleration
        self._command = self._command + self._fast * (command - self._command)
        levers = robot.tool_jacobian(state.position)
        squares = np.square(levers).sum(0)
        described = robot.dynamics.inverse(state.position, state.velocity, acceleration)
        per_kg = 9.81 * levers[2] + levers.dot(acceleration).dot(levers)
        # A joint's own acceleration is left out of what is uncertain: its stop is the evidence.
        loads = described - robot.inertia * acceleration, per_kg - squares * acceleration
        grip = is_touching * self._grip * np.sqrt(squares)
        return np.array([self._command - described, *loads, self._velocity, grip])

    def _excess(self, now: Array, still: Mask) -> Array:
        """N m of the change in unexplained torque that nothing ordinary could bear."""
        push, described, per_kg = now[:3] - self._anchor[:3]
        velocity, grip = self._anchor[3:]
        if 2 * np.count_nonzero(still) > len(still):  # a tool that lands stops most joints
            grip = np.maximum(grip, now[4])
        slides_on = np.sign(push) * velocity > _SLIDING * self._robot.radian
        friction = self._friction * np.where(slides_on, _ONWARD, 1.0) + grip
        error = _MODEL_ERROR * np.abs(described) + self._payload * np.abs(per_kg)
        return np.asarray(np.abs(push) - friction - error - np.sqrt(self._variance))
