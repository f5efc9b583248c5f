"""What the motors get when the stack is not in control: hold, damp or zero."""

from collections import deque
from itertools import pairwise

import numpy as np

from nextstate.control.model import Model
from nextstate.control.physics import Motion, PhysicsLayer
from nextstate.control.prior import described_values
from nextstate.core.arrays import Array
from nextstate.core.ticks import Measurement, State
from nextstate.robot.robot import Robot
from nextstate.safety.fallback.brake import Brake

_LOAD_WINDOW = 0.15  # s of commands from which the load is judged
_STOP_TIME = 0.05  # s; the pose to hold lies this far ahead, so that the robot need not turn back
_LEASH = 0.3  # rad or m; a robot that something else moves further drags the pose along
_VELOCITY_SERVO_GAIN = 3.0  # 1/s


def modelled_load(robot: Robot, model: Model | None, position: Array) -> Array:
    """The torque beyond the description's that a model, or else the file, needs to hold a pose."""
    if not (robot.servo.is_identity or (model and model.id)):
        # Its gains may be a guess, and a lead that made up for their sag would be a lurch.
        still = State(position, np.zeros_like(position))
        at_rest = position * (robot.spec.command.kind == "position")
        return np.asarray(robot.servo.effort(at_rest, still) - robot.dynamics.gravity(position))
    physics = PhysicsLayer(robot)
    values = model.values if model and model.id else described_values(robot, physics)
    features = physics.features_at_rest(position)
    return np.asarray(physics.effort(features, values) - features[:, 0])


class LoadGauge:
    """The torque that the robot has lately needed beyond its description's."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._recent: deque[tuple[Measurement, Array]] = deque(
            maxlen=max(round(_LOAD_WINDOW / robot.period), 4)
        )

    def add(self, measurement: Measurement, command: Array) -> None:
        """Note the command that was sent in a state."""
        if not self._recent or measurement.stamp != self._recent[-1][0].stamp:
            self._recent.append((measurement, command))

    def load(self) -> Array | None:
        """Shape (J,), or None without enough commands. Nothing is computed until it is asked."""
        robot, impulses, total = self._robot, [], 0.0
        for (before, command), (after, _) in pairwise(self._recent):
            seconds = after.stamp - before.stamp
            if 0 < seconds < _LOAD_WINDOW + robot.period:
                motion = Motion.between(before.state, after.state, seconds)
                state = motion.state
                needed = robot.dynamics.inverse(state.position, state.velocity, motion.acceleration)
                impulses.append(seconds * (robot.servo.effort(command, state) - needed))
                total += seconds
        if len(impulses) < 3:
            return None
        return np.asarray(np.clip(np.sum(impulses, 0) / total, -robot.max_effort, robot.max_effort))


class OpenLoop:
    """Carries a torque robot without feedback, where feedback may do harm."""

    def __init__(self, robot: Robot, state: State, load: Array) -> None:
        self._robot, self._load, self._position = robot, load, state.position

    def command(self, measurement: Measurement) -> Array:
        """The command in a fresh state."""
        self._position = measurement.state.position
        return self.blind_command()

    def blind_command(self) -> Array:
        """The command in the last one."""
        return self._robot.dynamics.gravity(self._position) + self._load


class Fallback:
    """One spell of the fallback, from the state and the load at which it took over."""

    def __init__(self, robot: Robot, state: State, load: Array, law: str | None = None) -> None:
        self._robot = robot
        self._law = law or robot.spec.safety.fallback
        self._brake = Brake(robot, state.position, load)
        self._blind = False
        self._pose = state.position
        self._settle_at(state)

    def carry(self, position: Array, load: Array, payload: float) -> None:
        """Take another estimate of the load, of which so many kg are known to be at the tool."""
        self._brake.carry(position, load, payload)

    def load(self, position: Array) -> Array:
        """The torque beyond the description's with which it carries the robot."""
        return self._brake.weight(position) - self._robot.dynamics.gravity(position)

    def command(self, measurement: Measurement) -> Array:
        """The command in a fresh state."""
        state, kind = measurement.state, self._robot.spec.command.kind
        if self._blind:  # it may have moved since, and must not spring back
            self._settle_at(state)
            self._blind = False
        self._pose = np.clip(self._pose, state.position - _LEASH, state.position + _LEASH)
        if self._law != "hold":
            self._settle_at(state)
            if kind == "effort" and self._law == "damp":
                return self._brake.damp(measurement)
        elif kind == "effort":
            return self._brake.hold(measurement, self._pose)
        elif kind == "velocity":
            return self._still_command() + _VELOCITY_SERVO_GAIN * (self._pose - state.position)
        return self._constant_command()

    def blind_command(self) -> Array:
        """The best constant command, for want of joint states."""
        self._blind = True
        return self._constant_command()

    def _constant_command(self) -> Array:
        kind = self._robot.spec.command.kind
        if self._law == "hold" and kind != "velocity":
            return self._still_command()
        return self._pose if kind == "position" else np.zeros_like(self._pose)

    def _still_command(self) -> Array:
        effort = self._brake.weight(self._pose)
        return self._robot.servo.command(effort, State(self._pose, np.zeros_like(self._pose)))

    def _settle_at(self, state: State) -> None:
        robot, ahead = self._robot, _STOP_TIME if self._law == "hold" else 0.0
        velocity = np.clip(state.velocity, -robot.max_velocity, robot.max_velocity)
        self._pose = np.clip(state.position + ahead * velocity, robot.lower, robot.upper)
