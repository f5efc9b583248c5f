"""Feedback that stops a torque-controlled robot whose load and inertia are not known.

No fixed gain will do. With 50 ms between a state and the torque that answers it, a damper that a
light wrist can bear takes many seconds to stop one ten times as heavy. So the brake weighs each
joint's rotor from the way that it answers, and scales a spring and a damper to that.
"""

import math
from collections import deque

import numpy as np

from nextstate.control.physics import Motion
from nextstate.control.prior import missing_rotor
from nextstate.core.arrays import Array
from nextstate.core.ticks import Measurement
from nextstate.robot.robot import Robot

_STIFFNESS, _DAMPING = 120.0, 24.0  # 1/s^2 and 1/s, per unit of inertia
_DEAD_BAND = 0.15  # rad; integrating a smaller error would only hunt against dry friction
_DELAY = 0.035  # s from a state to the torque that answers it, as assumed
_SETTLING = 0.25  # s; a torque that lasts longer carries a load, and accelerates nothing
_LONGEST_PERIOD = 0.02  # s; at longer ones the gains shrink in proportion
_MOST_MASS_SCALE = 1.5

_BAND = (0.03, 0.12)  # s; between these time scales, torque goes into inertia rather than loads
_QUIET = 0.5  # rad/s^2; less may be sensor noise
_MEMORY = 1.0  # s of motion
_PRIOR_WEIGHT = 0.01  # (rad/s^2)^2 s of evidence that the file's inertia counts for
_ROTOR_RANGE = (0.2, 4.0)  # of the file's, beside what a file may lack


def gravity_share(load: Array, gravity: Array) -> float:
    """The multiple of gravity's torque that is nearest to a load. It stays within 1 either way."""
    return float(load @ gravity / (gravity @ gravity + load @ load / 4 + 1e-9))


class _RotorScale:
    """Each rotor's inertia, as the ratio of band-passed torque to band-passed acceleration.

    A ratio of magnitudes hardly depends on the delay. It also corrects itself: too high an
    estimate makes the joint ring, and ringing is the best evidence there is.
    """

    def __init__(self, robot: Robot, load: Array) -> None:
        self._nominal = self.inertia = robot.rotor_inertia
        self.heaviest = _ROTOR_RANGE[1] * self._nominal + missing_rotor(robot)
        self._filters = np.array([[load, 0 * load]] * 2)  # fast and slow, of both signals
        self._energy = np.zeros((2, len(load)))

    def update(self, torque: Array, acceleration: Array, seconds: float) -> None:
        """``torque`` is what the links did not take."""
        signals = np.array([torque, acceleration])
        for memory, time in zip(self._filters, _BAND, strict=True):
            memory -= math.expm1(-seconds / time) * (signals - memory)
            signals = memory
        passed = self._filters[0] - self._filters[1]
        stirred = np.abs(passed[0]) > self.inertia * (_QUIET - np.abs(passed[1]))
        self._energy += stirred * min(seconds, _MEMORY) * (passed**2 - self._energy / _MEMORY)
        torque_energy = self._energy[0] + _PRIOR_WEIGHT * self._nominal**2
        ratio = np.sqrt(torque_energy / (self._energy[1] + _PRIOR_WEIGHT))
        self.inertia = np.clip(ratio, _ROTOR_RANGE[0] * self._nominal, self.heaviest)


class Brake:
    """Holds or damps, starting at a position where ``load`` is needed beyond the description."""

    def __init__(self, robot: Robot, position: Array, load: Array) -> None:
        self._robot = robot
        self.carry(position, load)
        self._rotors = _RotorScale(robot, self._bias)
        self._pace = min(_LONGEST_PERIOD / robot.period, 1.0)
        ticks = round(_DELAY / robot.period) + 1
        self._torques = deque([self.weight(position)] * ticks, maxlen=ticks)
        self._in_flight = np.zeros_like(load)  # rad/s
        self._steady = np.zeros_like(load)  # rad/s^2
        self._wound = np.zeros_like(load)  # rad: the bounded integral, at 1/s, of a large error
        self._previous: Measurement | None = None

    def carry(self, position: Array, load: Array, payload: float = 0.0) -> None:
        """Take another estimate of the load, of which so many kg are known to be at the tool."""
        self._payload = payload
        # A payload and weak motors both make the links seem heavier, in every pose and motion.
        gravity = self._robot.dynamics.gravity(position)
        excess = gravity_share(load, gravity)
        self._mass_scale = min(1 + max(excess, 0.0), _MOST_MASS_SCALE)
        self._bias = load - (self._mass_scale - 1) * gravity

    def weight(self, position: Array) -> Array:
        """The torque that is thought to carry the robot in a pose."""
        return self._mass_scale * self._robot.dynamics.gravity(position) + self._bias

    def hold(self, measurement: Measurement, pose: Array) -> Array:
        """The torque that brings the robot to rest at a pose."""
        state, pace = measurement.state, self._pace
        seconds = self._observe(measurement)
        inertia, error = self._inertia(state.position), pose - state.position
        stray = error - np.clip(error, -_DEAD_BAND, _DEAD_BAND)
        self._wound = np.clip(self._wound + seconds * pace * stray, -_DEAD_BAND, _DEAD_BAND)
        wanted = self._decelerate(_STIFFNESS * pace**2 * (error + self._wound), state.velocity)
        return self._send(self.weight(state.position) + inertia @ wanted)

    def damp(self, measurement: Measurement) -> Array:
        """A torque against the motion, and none against gravity."""
        self._observe(measurement)
        state = measurement.state
        # Without a spring nothing stays in flight for long, and the plain damper must be milder.
        return self._send(
            -_DAMPING / 3 * self._pace * self._inertia(state.position) @ state.velocity
        )

    def _decelerate(self, spring: Array, velocity: Array) -> Array:
        """Damp the velocity that will be left once the torques in flight have acted."""
        wanted = spring - _DAMPING * self._pace * (velocity + self._in_flight)
        fast, slow = -np.expm1(-self._robot.period / np.array([_DELAY, _SETTLING]))
        self._in_flight += fast * (_DELAY * (wanted - self._steady) - self._in_flight)
        self._steady += slow * (wanted - self._steady)
        return wanted

    def _observe(self, measurement: Measurement) -> float:
        """Learn from the last transition, and return its length in s if it is usable."""
        robot, previous, self._previous = self._robot, self._previous, measurement
        seconds = 0.0 if previous is None else measurement.stamp - previous.stamp
        if previous is None or not 0.1 < seconds / robot.period < 5:
            return 0.0
        motion = Motion.between(previous.state, measurement.state, seconds)
        state, acceleration = motion.state, motion.acceleration
        whole = robot.dynamics.inverse(state.position, state.velocity, acceleration)
        links = self._mass_scale * (whole - robot.rotor_inertia * acceleration)
        self._rotors.update(self._torques[0] - links, acceleration, seconds)
        return seconds

    def _inertia(self, position: Array) -> Array:
        nominal = self._robot.rotor_inertia
        links = self._robot.dynamics.mass_matrix(position) - np.diag(nominal)
        # Behind heavy links a rotor cannot be weighed, and there too light a guess is the safe one.
        trust = self._rotors.heaviest / (self._rotors.heaviest + np.diag(links) + 1e-12)
        rotors = trust * self._rotors.inertia + (1 - trust) * _ROTOR_RANGE[0] * nominal
        if not self._payload:
            return np.asarray(self._mass_scale * links + np.diag(rotors))
        # On a light wrist it is most of the inertia.
        levers = self._robot.tool_jacobian(position)
        return np.asarray(links + self._payload * levers.T @ levers + np.diag(rotors))

    def _send(self, torque: Array) -> Array:
        torque = np.clip(torque, -self._robot.max_effort, self._robot.max_effort)
        self._torques.append(torque)
        return torque
