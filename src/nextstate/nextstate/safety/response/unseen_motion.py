"""Noticing a frozen encoder on a torque robot, by the motion that its joint should have made.

Feedback through such an encoder drives its joint away within some 0.2 s.
"""

import math

import numpy as np

from nextstate.control.prior import missing_rotor, usual_payload
from nextstate.core.arrays import Array, Mask
from nextstate.core.kernels import Matrix, OwnMask, OwnMatrix, OwnVector, Vector, kernel
from nextstate.core.ticks import Measurement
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
        self._payload, self._most_travel = usual_payload(robot), _MOST_TRAVEL * robot.radian
        self._grip = _GRIP * robot.spec.safety.max_contact_force
        self._last: Array | None = None  # the position
        self._seconds = 0.0  # in control
        self._smooth = np.zeros((2, len(friction)))  # velocity and command
        # Rows as from ``_signals``: their recent means, and those from when each joint last moved.
        self._baseline, self._anchor = np.zeros((2, 5, len(friction)))
        self._unseen = np.zeros((3, len(friction)))  # speed and travel; the torque's variance

    def update(
        self, measurement: Measurement, command: Array, is_touching: bool, allowed: float = 0.0
    ) -> Mask:
        """Take a state and the command that answered it, and say which joints are frozen.

        An intended contact may hold the tool back with ``allowed`` N.
        """
        robot, state, last = self._robot, measurement.state, self._last
        if last is None:
            self._smooth[:] = state.velocity, command
        acceleration = _smoothed(self._smooth, state.velocity, command, robot.period)
        described = robot.dynamics.inverse(state.position, state.velocity, acceleration)
        levers, grip = robot.tool_jacobian(state.position), max(is_touching * self._grip, allowed)
        now = _signals(self._smooth, acceleration, described, levers, robot.inertia, grip)
        self._last = state.position
        if last is None:
            self._baseline[:] = self._anchor[:] = now
            return np.zeros(len(command), bool)
        self._seconds += robot.period
        still = state.position == last
        if self._seconds <= _SMOOTHING + _BASELINE_TIME:  # the first command may be noise
            still[:] = False
        _follow(self._baseline, self._anchor, self._unseen[2], now, still, robot.period)
        limits = self._friction, self._inertia, robot.radian, self._payload
        _integrate(self._unseen, now, self._anchor, still, *limits, robot.period, allowed > 0)
        is_frozen: Mask = self._unseen[1] > self._most_travel
        return is_frozen


@kernel
def _smoothed(smooth: OwnMatrix, velocity: Vector, command: Vector, period: float) -> Array:
    """Low-pass both, and return the acceleration."""
    share, acceleration = -math.expm1(-period / _SMOOTHING), np.empty(len(velocity))
    for j in range(len(velocity)):
        acceleration[j] = share / period * (velocity[j] - smooth[0, j])
        smooth[0, j] += period * acceleration[j]
        smooth[1, j] += share * (command[j] - smooth[1, j])
    return acceleration


@kernel
def _signals(
    smooth: Matrix,
    acceleration: Vector,
    described: Vector,
    levers: Matrix,
    inertia: Vector,
    grip: float,
) -> Array:
    """Rows of unexplained torque, described torque, a payload's for each kg, velocity, and grip."""
    count = len(acceleration)
    rows = np.empty((5, count))
    for j in range(count):
        # A joint's own acceleration is left out of what is uncertain: its stop is the evidence.
        per_kg = 9.81 * levers[2, j]
        for other in range(count):
            for axis in range(3):
                per_kg += (other != j) * levers[axis, j] * levers[axis, other] * acceleration[other]
        rows[0, j] = smooth[1, j] - described[j]
        rows[1, j], rows[2, j] = described[j] - inertia[j] * acceleration[j], per_kg
        rows[3, j] = smooth[0, j]
        rows[4, j] = grip * math.sqrt(levers[0, j] ** 2 + levers[1, j] ** 2 + levers[2, j] ** 2)
    return rows


@kernel
def _follow(
    baseline: OwnMatrix,
    anchor: OwnMatrix,
    variance: OwnVector,
    now: Matrix,
    still: OwnMask,
    period: float,
) -> None:
    """The last reading that changed may have been cut short, so the anchor is the one before."""
    slow, leak = -math.expm1(-period / _BASELINE_TIME), -math.expm1(-period / _MEMORY)
    for j in range(len(still)):
        for row in range(len(now)):
            leaked = anchor[row, j] + leak * (now[row, j] - anchor[row, j])
            anchor[row, j] = leaked if still[j] else baseline[row, j]
            baseline[row, j] += slow * (now[row, j] - baseline[row, j])
        baseline[4, j] = now[4, j]
        if not still[j]:
            variance[j] += leak * ((now[0, j] - baseline[0, j]) ** 2 - variance[j])


@kernel
def _integrate(
    unseen: OwnMatrix,
    now: Matrix,
    anchor: Matrix,
    still: OwnMask,
    friction: Vector,
    inertia: Vector,
    radian: Vector,
    payload: float,
    period: float,
    may_touch: bool,
) -> None:
    """Drive each still joint with the change in torque that nothing ordinary could bear."""
    speed, travel, variance = unseen[0], unseen[1], unseen[2]
    # A tool that lands stops most joints. One that is meant to may also load a joint that stood.
    has_landed = may_touch or 2 * still.sum() > len(still)
    for j in range(len(still)):
        push = now[0, j] - anchor[0, j]
        slides_on = np.sign(push) * anchor[3, j] > _SLIDING * radian[j]
        borne = friction[j] * (_ONWARD if slides_on else 1.0) + math.sqrt(variance[j])
        borne += max(anchor[4, j], now[4, j]) if has_landed else anchor[4, j]
        borne += _MODEL_ERROR * abs(now[1, j] - anchor[1, j])
        borne += payload * abs(now[2, j] - anchor[2, j])
        speed[j] = still[j] * max(speed[j] + period * (abs(push) - borne) / inertia[j], 0.0)
        travel[j] = still[j] * (travel[j] + period * speed[j])
