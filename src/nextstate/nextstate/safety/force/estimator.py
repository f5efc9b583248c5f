"""The external force on an arm, from the best signal that there is on each tick."""

import math

import numpy as np

from nextstate.control.model import Model
from nextstate.control.physics import Motion, PhysicsLayer
from nextstate.control.prior import effort_scale
from nextstate.control.regressor.hindsight import Hindsight, Label
from nextstate.core.arrays import Array, clip
from nextstate.core.ticks import Estimate, ExternalForce, Measurement, State, Step, Touch
from nextstate.estimation.noise import RunningNoise
from nextstate.robot.robot import Robot
from nextstate.safety.force.baseline import Activity
from nextstate.safety.force.momentum import MomentumObserver, Reading, Residual
from nextstate.safety.force.sensor import WristSensor
from nextstate.safety.force.wrench import WrenchSolver
from nextstate.sim.motor import acting_weights

COMMANDS, DEFLECTION, REPORTED = "commanded efforts", "the servos' deflection", "reported efforts"
SENSOR = "the wrench sensor"

_TRAVELLING = 0.03  # rad/s
_CARRYING = (0.5, 2.5)  # the efforts that hold a robot up, as a multiple of the description's
_WEIGHTY = 0.1  # of a typical effort; less of gravity's torque says nothing about a signal
_SATURATING = 0.8  # of ``max_effort``, which a weak motor does not reach
_ABSURD = 10.0  # times a joint's limit, or rad beyond its range
_PRESSING = 0.02  # of ``max_contact_force``


class ForceEstimator:
    """A torque robot is judged by its commands, which its model was trained on, and servos by
    their reported efforts, which need no stiffness. Each falls back on the other."""

    def __init__(self, robot: Robot, model: Model | None = None) -> None:
        model = model or Model.untrained(robot)
        self._robot, self._model = robot, model
        self._weighty = _WEIGHTY**2 * float(np.square(effort_scale(robot)).sum())
        self._fastest = _ABSURD * robot.max_velocity
        self._has_surfaces = robot.surroundings.has_surfaces
        self._commanded = MomentumObserver(robot, model, is_reported=False)
        self._reported = MomentumObserver(robot, model, is_reported=True)
        self._hindsight = Hindsight(robot, PhysicsLayer(robot))
        self._sensors = RunningNoise(len(robot.joints), robot.period)
        self._solver = WrenchSolver(robot)
        self._taps = acting_weights(model.timing, robot.period)
        self._last: Step | None = None
        self._travel: Array | None = None  # the velocity by the last two positions
        self._carries = False  # whether the reported efforts have been seen to hold the robot up
        self._observed_at, self._max_age = -math.inf, robot.spec.safety.max_input_age
        self._signal: str | None = None
        self._by_joints: ExternalForce | None = None
        sensor = robot.spec.wrench_sensor
        self._wrist = WristSensor(robot, sensor.link) if sensor else None
        self.source: str | None = None
        self.external: ExternalForce | None = None
        self.residual: Residual | None = None
        self.pose, self.jacobian = robot.tool_pose(robot.home)

    def on_estimate(self, estimate: Estimate) -> None:
        """Take the motors' timing from online identification."""
        if estimate.model_id == self._model.id:
            self._taps = acting_weights(estimate.timing, self._robot.period)

    @property
    def is_felt(self) -> bool:
        """Whether there clearly is a force."""
        return bool(
            (self.residual and self.residual.is_felt) or (self._wrist and self._wrist.is_felt)
        )

    @property
    def is_at_surface(self) -> bool:
        """Whether the tool was at one that it may touch, on the last tick."""
        return self._last is not None and self._last.touch is not None

    @property
    def problem(self) -> str | None:
        """What a person should know about the wrist sensor."""
        return self._wrist.problem if self._wrist else None

    def status(self) -> dict[str, str]:
        """Readable values for diagnostics."""
        if self.external is None:
            return {}
        parts = {"force_n": self.external.wrench, "force_deviation_n": self.external.deviation}
        texts = {name: " ".join(f"{x:.1f}" for x in part[:3]) for name, part in parts.items()}
        return {"force_source": str(self.source), **texts}

    def touch(self, touch: Touch | None) -> Touch | None:
        """A compliant arm may be pushed anywhere, so it is in contact only while that is felt."""
        return touch if self._has_surfaces or self.is_felt else None

    def update(self, step: Step) -> ExternalForce | None:
        """Take every Step, once its command has been sent."""
        measurement, last = step.measurement, self._last
        is_new = last is None or measurement.stamp != last.measurement.stamp
        if not self._is_believable(measurement):
            self.external = None
        elif is_new:
            self._last, activity = step, self._activity(step)
            self.pose, self.jacobian = self._robot.tool_pose(measurement.state.position)
            if self._observe(step, last, activity):
                self._observed_at = measurement.stamp
            elif not abs(measurement.stamp - self._observed_at) < self._max_age:
                self._signal = self._by_joints = self.residual = None
            self._choose(measurement, activity)
        if last is not None and last.command is None:  # the commands begin anew
            self._hindsight.sent(None)
        # A transition is labelled only if it had a command, and reported efforts need none.
        self._hindsight.sent(0 * self._robot.home if step.command is None else step.command)
        return self.external

    def _choose(self, measurement: Measurement, activity: Activity) -> None:
        self.source, self.external = self._signal, (by_joints := self._by_joints)
        if self._wrist is None:
            return
        joints_feel = bool(self.residual and self.residual.is_felt)
        if self.residual and not self.residual.is_taring:  # they say when the sensor may learn
            activity = Activity(
                activity.travels, activity.is_at_surface or joints_feel, joints_feel
            )
        if sensed := self._wrist.update(measurement, activity, by_joints, joints_feel):
            effort = by_joints.effort if by_joints else sensed[0].dot(self.jacobian)
            self.source, self.external = SENSOR, ExternalForce(*sensed, effort)

    def _is_believable(self, measurement: Measurement) -> bool:
        state, fastest = measurement.state, self._fastest
        if not state.position.shape == state.velocity.shape == fastest.shape:
            return False
        beyond = np.abs(state.position - clip(state.position, self._robot.lower, self._robot.upper))
        return all(((beyond < _ABSURD) & (np.abs(state.velocity) < fastest)).tolist())

    def _observe(self, step: Step, last: Step | None, activity: Activity) -> bool:
        robot, state = self._robot, step.measurement.state
        if (label := self._hindsight.label(step.measurement)) is None or last is None:
            return False
        self._sensors.read(
            state, step.measurement.is_a_period_after(last.measurement, robot.period)
        )
        is_driven, noise = last.command is not None, self._sensors.noise.velocity
        motion, observer = label.motion, self._commanded
        if is_driven and robot.servo.is_identity:
            source, reading = COMMANDS, Reading(self._asked(label, motion.state), noise)
        elif (reported := self._report(last.measurement, step.measurement, is_driven)) is not None:
            source, reading, observer = REPORTED, Reading(reported, noise), self._reported
        elif is_driven:
            source, seconds = DEFLECTION, step.measurement.stamp - last.measurement.stamp
            motion, reading = self._deflection(label, step.measurement, seconds)
        else:
            return False
        self.residual = observer.update(motion, reading, activity)
        self._signal, self._by_joints = source, self._solver.solve(self.residual, self.jacobian)
        return True

    def _asked(self, label: Label, state: State) -> Array:
        asked = self._robot.servo.feedback.effort(self._taps.dot(label.commands), state)
        return asked - self._model.network_share(label.window)[0]

    def _deflection(
        self, label: Label, measurement: Measurement, seconds: float
    ) -> tuple[Motion, Reading]:
        """A servo's damping would amplify the reported velocity's noise, so positions give it."""
        noise, period = self._sensors.noise, self._robot.period
        middle, before = label.motion.state.position, self._travel
        self._travel = 2 * (measurement.state.position - middle) / seconds
        state = State(middle, self._travel)
        differenced = math.sqrt(2) * noise.position / period
        acceleration = label.motion.acceleration
        if before is not None and self._signal == DEFLECTION:
            bend = (self._travel - before) / period
            acceleration = np.where(differenced < noise.velocity, bend, acceleration)
        robot, asked = self._robot, self._asked(label, state)
        # Beyond its motor's limit a servo gives way further, and pushes no harder.
        scale = self.residual.scale if self.residual and self._signal == DEFLECTION else 1.0
        beyond = np.maximum(np.abs(asked) - _SATURATING * scale * robot.max_effort, 0.0)
        variance = (robot.servo.stiffness * noise.position) ** 2 + beyond**2
        return Motion(state, acceleration), Reading(asked, differenced, variance)

    def _report(self, before: Measurement, after: Measurement, is_driven: bool) -> Array | None:
        """None unless they hold the robot up: not under brakes, nor in another unit or sign."""
        if before.effort is None or after.effort is None or not any(after.effort.tolist()):
            return None
        robot, position, effort = self._robot, after.state.position, before.effort + after.effort
        if not all((np.abs(effort) < _ABSURD * robot.max_effort).tolist()):
            return None
        if not (self._carries and is_driven):
            gravity = robot.dynamics.gravity(position)
            size = float(gravity.dot(gravity))
            share = float(effort.dot(gravity)) / 2 / size if size > self._weighty else 1.0
            self._carries = _CARRYING[0] < share < _CARRYING[1]
        if not self._carries:
            return None
        compensation = robot.servo.compensation
        return effort / 2 - (compensation(position) if compensation else 0.0)

    def _activity(self, step: Step) -> Activity:
        robot, reference, touch = self._robot, step.reference, step.touch
        travels = False
        if step.mode.in_control and reference and reference.velocity.shape == robot.home.shape:
            along = reference.velocity * step.measurement.state.velocity / robot.radian**2
            travels = max(along.tolist()) > _TRAVELLING**2
        least = _PRESSING * robot.spec.safety.max_contact_force
        is_pressing = touch is not None and math.hypot(*touch.wrench[:3].tolist()) > least
        return Activity(travels, touch is not None, is_pressing)
