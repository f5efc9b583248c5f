"""Which mistake in the robot file, if any, explains what the robot did in the arming test."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import log_ndtr

from nextstate.control.physics import Motion, PhysicsLayer
from nextstate.control.prior import effort_scale, missing_rotor, usual_payload
from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.safety.arming.load import prior_factor
from nextstate.safety.arming.mistakes import Mistake, mistakes
from nextstate.safety.arming.record import Record, sampled, window_means, window_slopes

Costs = Iterator[list[tuple[float, Mistake]]]

_DELAYS = (0.006, 0.015, 0.035)  # s from a state to the torque that answers it
_FRICTION = 0.2  # of a typical effort, where the probe has shown no more
_FRICTIONS = (0.6, 0.15)  # shares of that, of which each mistake takes the likeliest
_INERTIA_ERROR = 0.3
_SLIDING = 0.02  # rad/s
_TIMING_ERROR = 0.2  # of the inertial torque in a window
_GAIN, _GAIN_ERROR = 0.93, 0.14  # motors are more often weak than strong
_LIGHTEST_PAYLOAD = -0.1  # prior deviations; a robot may compensate for a tool that it lacks
_DECLARED_ERROR = 0.25  # of a payload that the file or the model gives
_HOLDS_MISWIRED = 3.0  # minus twice the log chance that an arm holds with its joints mixed up
_RATTLE = 0.06  # s; about the period at which a motor rattles under the hold, and half a stroke
_SERVO_TIME = 0.05  # s in which a position servo would close its error


def torque_costs(
    robot: Robot, record: Record, values: Array, friction: Array, ran_away: bool, rattles: bool
) -> Costs:
    """Minus twice the log evidence for each mistake, a group at a time.

    Each may call on a payload, friction, rotors and weak motors to explain the torque balance.
    ``values`` are the model's parameters, and ``friction`` what the probe took.
    """
    noise, noise_left = record.velocity_noise(), 1.0
    if ran_away:
        longest = record.time[-1] - record.sent_time[0] - 1e-3
        delays = [each for each in _DELAYS if each < longest] or [0.0]
        timings = [(record.last_windows(delay), delay) for delay in delays]
    else:
        timings = [(record.strokes(), _DELAYS[1])]
    if rattles and not ran_away:
        # A motor that gravity does not press against its gears rattles in their play. Its encoder
        # then shows accelerations that no link has, and a mistake may happen to cancel them.
        record, noise_left = record.smoothed(_RATTLE)
    known = values, friction, noise_left * noise
    balances = [_Balance(robot, record, *known, *timing) for timing in timings]
    for group in mistakes(robot):
        # Joints that have all followed their probes rule out a mistake in the feedback's wiring.
        group = [each for each in group if ran_away or np.array_equal(each.states, each.commands)]
        if not group:
            continue
        costs = np.min([balance.costs(group) for balance in balances], axis=0)
        if not ran_away and (group[0].states.diagonal() != 1).any():
            costs += _HOLDS_MISWIRED
        yield [(cost + each.rarity, each) for cost, each in zip(costs, group, strict=True)]


def servo_costs(robot: Robot, record: Record) -> Costs:
    """The same for a robot with servos, from the way that each mistake would drive its joints."""
    commands = sampled(record.time, record.sent_time, record.command)
    fastest = np.abs(record.velocity).max() + 1e-9

    def cost(mistake: Mistake) -> float:
        speed = commands @ mistake.commands.T
        if robot.spec.command.kind == "position":
            speed = (speed - record.position) / _SERVO_TIME
        speed = np.clip(speed, -fastest, fastest)
        misfit = np.square(record.velocity - speed).sum() / fastest**2
        return 20 * math.log(misfit + 1e-9)

    for group in mistakes(robot):
        yield [(cost(each), each) for each in group if (each.states.diagonal() == 1).all()]


class _Balance:
    """The torque balance over some windows of time, shape (2, W), for one assumed delay."""

    def __init__(
        self,
        robot: Robot,
        record: Record,
        values: Array,
        probe: Array,
        noise: Array,
        windows: Array,
        delay: float,
    ) -> None:
        self._robot, self._physics = robot, PhysicsLayer(robot)
        self._position = window_means(windows, record.time, record.position)
        self._velocity = window_slopes(windows, record.time, record.position)
        self._acceleration = window_slopes(windows, record.time, record.velocity)
        sliding = np.tanh(record.velocity / (_SLIDING + noise))
        self._direction = window_means(windows, record.time, sliding)
        self._noise = np.outer(math.sqrt(2) / (windows[1] - windows[0] + 1e-9), noise)  # rad/s^2
        self._sent = window_means(windows - delay, record.sent_time, record.command)
        early, late = (
            window_means(windows - delay * each, record.sent_time, record.command)
            for each in (0.3, 1.7)
        )
        self._mistimed = (early - late) / 2
        if robot.spec.command.adds_gravity:
            self._sent -= [robot.dynamics.gravity(pose) for pose in self._position]
        friction = np.maximum(_FRICTION * effort_scale(robot), probe / 2)
        self._inertia = robot.dynamics.free_inertia(self._position[0])
        heavy = np.maximum(1.5 * robot.rotor_inertia, missing_rotor(robot) / 3)
        rotors = [0 * heavy, heavy, -robot.rotor_inertia / 2]
        # A Gaussian that was wide enough for all of these would allow negative ones too.
        self._levels = [(share * friction, each) for share in _FRICTIONS for each in rotors]
        self._values, physics = values.copy(), self._physics
        factor = prior_factor(robot, physics)
        self._spread = factor[: physics.weakness.start, : 1 + physics.payload.stop]
        self._values[self._physics.dry_friction] = -robot.dynamics.dry_friction
        self._usual_payload = usual_payload(robot)  # kg, and the prior's standard deviation
        self._declared = max(float(values[physics.payload.start]), 0.0) / self._usual_payload

    def costs(self, group: list[Mistake]) -> Array:
        robot, physics, turn = self._robot, self._physics, group[0].states.T
        signals = self._position, self._velocity, self._acceleration, self._direction
        position, velocity, acceleration, direction = (each @ turn for each in signals)
        rows = zip(position, velocity, acceleration, direction, strict=True)
        features = np.array([physics.features(Motion(State(q, v), a), d) for q, v, a, d in rows])
        gravity = np.array([robot.dynamics.gravity(pose) for pose in position])
        rigid = physics.effort(features, self._values)
        spread = (features[..., 1:] @ self._spread).reshape(rigid.size, -1)
        mass = robot.dynamics.mass_matrix(position[0])
        variance = (_TIMING_ERROR * acceleration @ mass) ** 2
        # Noise in the accelerations counts with all the inertia that the robot may have.
        noise, levers = (self._noise @ np.abs(turn)) ** 2, robot.tool_jacobian(position[0])
        mass = mass + (self._declared + 0.5) * self._usual_payload * levers.T @ levers
        bodies, moments = np.split(spread, [1 + physics.payload.start], axis=1)
        shared = bodies @ bodies.T + np.diag(variance.ravel())
        payload = spread[:, 0], moments @ moments.T, self._declared
        costs = np.empty((len(self._levels), len(group)))
        for level, (friction, rotors) in enumerate(self._levels):
            # Dry and viscous friction, what a stuck joint bears, and the joint's own inertia.
            terms = friction * np.array([direction / 2, velocity, 1 - np.abs(direction)])
            inertia = _INERTIA_ERROR * (self._inertia + rotors) * acceleration
            covariance = shared + _on_each_joint(np.array([*terms, inertia]))
            covariance += np.diag((friction * (1.2 - np.abs(direction))).ravel() ** 2)
            covariance += np.diag((noise @ (mass + np.diag(rotors)) ** 2).ravel())
            needed = rigid + friction * direction + rotors * acceleration
            for index, mistake in enumerate(group):
                motors = self._sent @ mistake.commands.T
                added = gravity * (bool(robot.spec.command.adds_gravity) != mistake.other_gravity)
                gains = _on_each_joint(_GAIN_ERROR * np.array([motors, added]))
                gains += np.diag((self._mistimed @ mistake.commands.T).ravel() ** 2)
                surplus = (_GAIN * (motors + added) - needed).ravel()
                costs[level, index] = _cost(covariance + gains, surplus, *payload)
        return np.asarray(costs.min(axis=0))


def _on_each_joint(terms: Array) -> Array:
    """The covariance of terms (T, W, J) that each joint has in an unknown amount of its own."""
    _, windows, joints = terms.shape
    blocks = np.einsum("tvj,twj,jk->vjwk", terms, terms, np.eye(joints))
    return np.asarray(blocks.reshape(windows * joints, -1))


def _cost(covariance: Array, surplus: Array, mass: Array, moments: Array, declared: float) -> float:
    """Of a Gaussian with a payload, whose mass cannot be negative and whose moments grow with it.

    ``covariance`` includes the mass, and ``moments`` is what a usual payload's would add to it.
    """
    weight = 1.0  # in prior deviations, beyond the declared payload
    lightest = _LIGHTEST_PAYLOAD - _DECLARED_ERROR * declared
    for _ in range(2):
        whole = covariance + (max(weight + declared, 0.0) - _LIGHTEST_PAYLOAD) ** 2 * moments
        factor = cho_factor(whole, check_finite=False)
        weighed, against = cho_solve(factor, np.column_stack([surplus, mass]), check_finite=False).T
        weight = float(mass @ weighed)
    possible = log_ndtr((weight - lightest) / math.sqrt(max(1 - mass @ against, 1e-9)))
    # Where nothing fits well the noise was underestimated, and a better fit proves less.
    misfit, usual = float(surplus @ weighed), len(surplus) / 2
    misfit = misfit if misfit < usual else usual * (1 + math.log(misfit / usual))
    return float(misfit + 2 * np.log(factor[0].diagonal()).sum() - 2 * possible)
