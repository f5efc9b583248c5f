"""A wrist sensor's reading, less its bias and the weight and inertial force of what it carries."""

import math

import numpy as np
import pinocchio

from nextstate.control.prior import usual_payload
from nextstate.core.arrays import Array
from nextstate.core.ticks import ExternalForce, Measurement
from nextstate.robot.robot import Robot
from nextstate.safety.force.baseline import Activity, Baseline
from nextstate.sysid.online.rls import GaussianEstimate

_GRAVITY = np.array([0.0, 0.0, -9.81])
_SMOOTHING = 0.02  # s, of the sensor's acceleration
# In usual payloads' weights: a bias, the error until it has been seen, the least, and nonsense.
_BIAS, _FIRST_ERROR, _LEAST_ERROR, _ABSURD = 4.0, 0.02, 0.004, 1e3
_LEVER = 0.1  # of the arm's reach
_SIGMAS = 3.0
_MISMATCH = 0.5  # of its force, by which the joints may feel another
_FLIPPED_TIME, _WRONG_TIME = 0.1, 1.0  # s
_FLIPPED = "the wrench sensor reports the force by the tool, so its sign is turned round"


class WristSensor:
    """Its parameters are the carried mass, that mass times its centre, and six biases."""

    def __init__(self, robot: Robot, link: str) -> None:
        self._robot = robot
        self._mount = robot.locate_link(link, f"{robot.path}: wrench_sensor.link")
        mass, lever = usual_payload(robot), _LEVER * robot.reach
        weight = 9.81 * mass * np.repeat([1.0, lever], 3)
        prior = np.array([mass, *[mass * lever] * 3, *(_BIAS * weight)]) ** 2
        start = GaussianEstimate(np.zeros(len(prior)), np.diag(prior))
        errors = _FIRST_ERROR * weight, _LEAST_ERROR * weight
        self._baseline = Baseline(robot, lambda rows, x: (rows @ x, rows), start, prior, errors)
        self._baseline.tare()
        self._absurd, self._least_mass = _ABSURD * weight, _FIRST_ERROR * mass
        self._last: tuple[float, Array, Array] | None = None  # stamp, velocity and reading
        self._acceleration = np.zeros(3)
        self._sign = 1.0
        self._flipped_for = self._wrong_for = self._frozen_for = 0.0  # s
        self.is_felt = False
        self.problem: str | None = None

    def update(
        self,
        measurement: Measurement,
        activity: Activity,
        by_joints: ExternalForce | None,
        joints_feel: bool,
    ) -> tuple[Array, Array] | None:
        """The wrench on the tool and its deviation, unless the sensor cannot be trusted."""
        reading, self.is_felt = measurement.sensor_wrench, False
        if reading is None or reading.shape != (6,) or not (np.abs(reading) < self._absurd).all():
            self.problem = "the wrench sensor is silent, late or not finite"
            return None
        pose, features = self._features(measurement, reading)
        baseline = self._baseline
        error = reading - features.dot(baseline.belief.values)
        covariance = np.add(*baseline.update(features, reading, error, np.zeros(6), activity))
        if baseline.is_taring:
            self.problem = None
            return None
        turn, to_tool = pose[:3, :3], np.zeros((6, 6))
        to_tool[:3, :3] = to_tool[3:, 3:] = turn
        arm = pose[:3, 3] - self._robot.tool_position(measurement.state.position)
        to_tool[3:, :3] = pinocchio.skew(arm) @ turn
        wrench = to_tool.dot(error)
        self._compare(self._sign * wrench[:3], by_joints, joints_feel)
        if self.problem and self.problem is not _FLIPPED:
            return None
        self.is_felt = baseline.is_felt
        return self._sign * wrench, np.sqrt((to_tool @ covariance * to_tool).sum(axis=1))

    def _features(self, measurement: Measurement, reading: Array) -> tuple[Array, Array]:
        """The sensor's (4, 4) frame, and its reading for each parameter, shape (6, 10)."""
        state, period = measurement.state, self._robot.period
        pose, jacobian = self._robot.dynamics.frame_pose(state.position, *self._mount)
        velocity = jacobian[:3].dot(state.velocity)
        if self._last and (seconds := measurement.stamp - self._last[0]) > period / 4:
            change = (velocity - self._last[1]) / seconds - self._acceleration
            self._acceleration -= math.expm1(-seconds / _SMOOTHING) * change
        is_a_copy = self._last is not None and reading.tolist() == self._last[2].tolist()
        self._frozen_for = (self._frozen_for + period) * is_a_copy
        self._last = measurement.stamp, velocity, reading
        pull = (_GRAVITY - self._acceleration).dot(pose[:3, :3])
        features = np.eye(6, 10, 4)
        features[:3, 0], features[3:, 1:4] = pull, -pinocchio.skew(pull)
        return pose, features

    def _compare(self, force: Array, by_joints: ExternalForce | None, joints_feel: bool) -> None:
        """The joints feel whatever the sensor does, and also what pushes the arm above it."""
        belief, period = self._baseline.belief, self._robot.period
        mass = self._sign * belief.values[0] + _SIGMAS * belief.deviations[0]
        is_frozen = False
        if by_joints is not None:
            felt, blur = by_joints.wrench[:3], _SIGMAS * math.hypot(*by_joints.deviation[:3])
            size = math.hypot(*force) * self._baseline.is_felt
            is_opposed = math.hypot(*(felt + force)) < _MISMATCH * size
            self._flipped_for = (self._flipped_for + period) * (is_opposed and joints_feel)
            if size > blur:
                is_wrong = math.hypot(*(felt - force)) > _MISMATCH * size + blur
                change = period if is_wrong else -period
                self._wrong_for = min(max(self._wrong_for + change, 0.0), 2 * _WRONG_TIME)
            is_frozen = self._frozen_for > self._robot.spec.safety.max_input_age
            is_frozen = is_frozen and joints_feel
        if self._flipped_for > _FLIPPED_TIME or mass < -self._least_mass:
            self._sign, self._flipped_for, self._wrong_for = -self._sign, 0.0, 0.0
        if is_frozen:
            self.problem = "the wrench sensor repeats one reading"
        elif self._wrong_for > _WRONG_TIME:
            self.problem = (
                "the joints do not feel the wrench sensor's force: check its link and unit"
            )
        else:
            self.problem = _FLIPPED if self._sign < 0 else None
