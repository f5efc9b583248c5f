"""The arming test: hold the pose, probe each joint, and compare the answer with the robot file."""

import math
from collections.abc import Sequence

import numpy as np

from nextstate.control.model import Model
from nextstate.control.physics import PhysicsLayer
from nextstate.core.arrays import Array
from nextstate.core.ticks import Measurement
from nextstate.robot.robot import Robot
from nextstate.safety.arming.diagnosis import Costs, servo_costs, torque_costs
from nextstate.safety.arming.load import LoadEstimator, SagEstimator
from nextstate.safety.arming.mistakes import Mistake
from nextstate.safety.arming.probe import Probe
from nextstate.safety.arming.record import Record, window_means
from nextstate.safety.fallback.laws import Fallback
from nextstate.safety.force.contact import levers

_ENVELOPE = 0.09  # rad from the pose, at which the robot has to be stopped
_STOP_TIME = 0.01  # s from a state to a stop action's effect, at best
_SETTLING = 0.3  # s of weighing the load
# Until some reading changes, the states may be frozen and the robot moving unseen. So all joints
# are pushed, with this jerk (rad/s^3), and for no longer than this (s).
_BLIND_JERK, _LONGEST_BLIND = 60.0, 0.16
_DELAY = 0.015  # s from a state to the torque that answers it, as assumed
_STICTION, _LEAST_PUSH = 1.75, 3.0  # times the sliding friction; rad/s^2
_COARSE_VELOCITY = 0.04  # rad/s; the error of a reading that has never changed, as if of 12 bits
_OVERSHOOT = 3.0  # times the friction, to which a push may grow before its joint is seen to move
_OVERLOADED = 0.9  # of a motor's limit
_GROUP_TIME = 0.01  # s of the tick for each group of mistakes that is weighed in it
_CONVINCING = 6.0  # twice the log odds by which a mistake must beat the file
_CLOSE = 4.0  # and within which a second one is named too
_RATTLE_SPEED, _RATTLES = 0.05, 16  # rad/s; reversals at that speed, of which a probe makes a few
_AT_SURFACE = (
    "the tool is at a surface, whose force can pass for any mistake. Move it clear and arm again "
    "before you change the file. Here,"
)
_OTHER_CAUSES = (
    "the units of the commands, the rotor inertias and servo gains, and give a heavy load as "
    "adaptation.payload_mass"
)


class ArmingTest:
    """Stands in for the fallback until ``is_over``. Give it every state, and every sent command.

    ``failure`` is set the moment that the robot must be stopped, and names the mistake by the end.
    """

    def __init__(
        self,
        robot: Robot,
        model: Model | None,
        recent: Sequence[Measurement],
        load: Array,
        is_at_surface: bool = False,
    ) -> None:
        """``recent`` are the last states, and ``load`` the torque expected beyond the described."""
        self._robot, self._values = robot, (model or Model.untrained(robot)).values
        self._start = start = recent[-1]
        readings = np.array([(each.state.position, each.state.velocity) for each in recent])
        changes = np.diff(readings, 2, axis=0) if len(readings) > 2 else 0 * readings
        position_noise, velocity_noise = np.sqrt(np.square(changes).mean(0) / 6)
        velocity_noise[velocity_noise == 0] = _COARSE_VELOCITY
        self._rattle_speed = np.maximum(_RATTLE_SPEED * robot.radian, 4 * velocity_noise)
        self._hold = Fallback(robot, start.state, load, "hold")
        self._load: LoadEstimator | SagEstimator = (
            LoadEstimator(robot, start, self._values, load, velocity_noise)
            if robot.servo.is_identity
            else SagEstimator(robot, start, load)
        )
        self._is_at_surface = is_at_surface
        most = self._gentle_push() if is_at_surface else math.inf
        self._probe = Probe(robot, start.state.position, position_noise, most)
        self._states, self._sent = [start], list[tuple[float, Array]]()
        self._mass = robot.dynamics.mass_matrix(start.state.position)
        self.held_load: Array | None = None  # beyond the description's, once it has held the pose
        self._has_effort_changed = False
        self._costs: Costs | None = None
        self._ranking: list[tuple[float, Mistake]] = []
        self.failure: str | None = None
        self.is_over = False

    @property
    def _is_blind(self) -> bool:
        is_silent = bool(self._probe.is_silent.all()) and not self._has_effort_changed
        return is_silent and self._robot.servo.is_identity

    @property
    def caveat(self) -> str:
        """What a passed test has left open, to follow the word "armed"."""
        other = [cost for cost, mistake in self._ranking if mistake.other_gravity]
        if not other or other[0] > self._ranking[0][0] + _CLOSE:
            return ""
        return ". This pose and load do not show whether command.adds_gravity is right"

    def friction(self) -> Array:
        """An effort that moves each joint from rest, whatever part of its load friction bears."""
        if not self._robot.servo.is_identity:
            return self._probe.friction
        record, joints = Record.of(self._states, self._sent), np.arange(len(self._robot.joints))
        sent = window_means(record.strokes(), record.sent_time + _DELAY, record.command)
        band = sent[joints, joints] - sent[joints + len(joints), joints]
        least = _LEAST_PUSH * self._robot.radian * self._probe.inertia
        pushes = self._probe.friction
        described = 2 * self._robot.dynamics.dry_friction  # a long delay blurs the strokes
        band = np.maximum(np.clip(band, pushes / _OVERSHOOT, pushes), described)
        return np.asarray(least + _STICTION * band)

    def on_measurement(self, measurement: Measurement) -> None:
        """Check the envelope. States come faster than ticks, and each one counts in a runaway."""
        state, interval = measurement.state, measurement.stamp - self._states[-1].stamp
        if self.failure or interval <= 0:
            return
        if not self._sent:
            self._states = [measurement]
            return
        before = self._states[-1].state
        self._probe.is_silent &= (state.position == before.position) & (
            state.velocity == before.velocity
        )
        if (effort := measurement.effort) is not None and self._start.effort is not None:
            self._has_effort_changed |= bool(np.abs(effort - self._start.effort).max() > 0)
        self._states.append(measurement)
        ahead = state.position + (_STOP_TIME + min(interval, self._robot.period)) * state.velocity
        strayed = np.abs(ahead - self._start.state.position) / self._robot.radian
        if strayed.max() > _ENVELOPE:
            self.fail(f"{self._robot.joints[int(strayed.argmax())]} could not be held")
        elif self._is_blind and measurement.stamp - self._sent[0][0] > _LONGEST_BLIND:
            self._give_up("no reading changes when the joints are pushed: the states may be frozen")

    def command(self, measurement: Measurement) -> Array:
        """The command in a fresh state."""
        if self.failure:
            return self.blind_command()
        robot, state = self._robot, measurement.state
        seconds = measurement.stamp - self._sent[0][0] if self._sent else 0.0
        push = np.zeros_like(state.position)
        if self._is_blind:
            push = self._mass @ (_BLIND_JERK * seconds * robot.radian * self._probe.direction)
            self._load.start_at(measurement)  # friction takes this push, which is no load
        elif seconds > _SETTLING:
            self.held_load = self._hold.load(state.position)
            push = self._probe.effort(state, measurement.stamp)
        elif seconds > 0:
            acting = np.mean([command for _, command in self._sent[-2:]], axis=0)
            self._hold.carry(state.position, *self._load.update(measurement, acting))
        if (joint := self._probe.immovable) is not None:
            self.fail(f"{robot.joints[joint]} does not move when it is pushed")
        return self._hold.command(measurement) + push / robot.servo.gain

    def blind_command(self) -> Array:
        """The best constant command. After a failure, a torque that never held the pose is cut."""
        if not (self.failure and self._robot.servo.is_identity):
            return self._hold.blind_command()
        gravity = self._robot.dynamics.gravity(self._states[-1].state.position)
        if self.held_load is None:  # zero on the wire
            return gravity * bool(self._robot.spec.command.adds_gravity)
        return gravity + self.held_load

    def sent(self, command: Array) -> None:
        """Learn what went to the motors."""
        if not self._sent:
            self._load.start_at(self._states[-1])
        if not self.failure:
            self._sent.append((self._states[-1].stamp, command))

    def fail(self, symptom: str) -> None:
        """End the probing. ``diagnose`` then looks for the cause."""
        if not self.failure:
            self.failure, self._costs, self._ranking = symptom, None, []

    def diagnose(self) -> None:
        """One tick's share of weighing the mistakes, once there is all to be seen."""
        if self.is_over or not (self.failure or self._probe.is_done):
            return
        self._costs = self._costs or self._weigh()
        for _ in range(1 if self.failure else math.ceil(self._robot.period / _GROUP_TIME)):
            if (costs := next(self._costs, None)) is None:
                self._conclude()
                return
            self._ranking += costs

    def _gentle_push(self) -> Array:
        """What it takes to break away, and to press with ``max_contact_force`` at most."""
        robot = self._robot
        friction = robot.dynamics.dry_friction + self._values[PhysicsLayer(robot).dry_friction]
        pressing = robot.spec.safety.max_contact_force * levers(
            robot, robot.tool_jacobian(self._start.state.position)
        )
        return np.asarray(_STICTION * np.abs(friction) + pressing)

    def _weigh(self) -> Costs:
        if len(self._states) < 2 or self._probe.immovable is not None:
            return iter(())
        robot, record = self._robot, Record.of(self._states, self._sent)
        if not robot.servo.is_identity:
            return servo_costs(robot, record) if self.failure else iter(())
        known = self._values, self._probe.friction
        return torque_costs(robot, record, *known, bool(self.failure), rattles=bool(self._rattle()))

    def _conclude(self) -> None:
        self.is_over = True
        right = self._ranking[0][0] if self._ranking else 0.0
        ranked = sorted(self._ranking[1:], key=lambda each: each[0])
        rattle = self._rattle() if self.failure else ""
        if self.failure and (overload := self._overload()):
            self.failure += overload
        elif self.failure and self._probe.immovable is not None:
            self.failure += (
                ". Is its controller active, are its brakes off, is its way clear, and does its "
                "encoder count?"
            )
        elif ranked and ranked[0][0] < right - (0.0 if self.failure else _CONVINCING):
            named = [each.message for cost, each in ranked[:2] if cost < ranked[0][0] + _CLOSE]
            symptom, suspects = self.failure or self._most_loaded(), ". Or else ".join(named)
            if ranked[0][0] < right - _CONVINCING and not rattle:
                self.failure = f"{symptom}: {suspects}"
                if self.held_load is None:  # no load beyond the usual has been weighed
                    self.failure += ". Or else it holds a heavy load: set adaptation.payload_mass"
            else:
                self.failure = (
                    f"{symptom}, and the cause is not certain. It may be that {suspects}. Confirm "
                    "that with the driver before you change the file. "
                    f"Otherwise check {_OTHER_CAUSES}"
                )
        elif self.failure:
            self.failure += f", and no usual mistake explains it. Check {_OTHER_CAUSES}"
        if self.failure and self._is_at_surface:
            self.failure = f"{_AT_SURFACE} {self.failure}"
        elif self.failure and rattle:
            self.failure = f"{rattle}, so the file may be right. {self.failure}"

    def _rattle(self) -> str:
        """Empty unless the hold shook a motor to and fro, which can pass for any mistake."""
        if not (self._sent and self._robot.servo.is_identity):
            return ""
        reversals = Record.of(self._states, self._sent).reversals(self._rattle_speed)
        if reversals.max() < _RATTLES:
            return ""
        joint = self._robot.joints[int(reversals.argmax())]
        return f"{joint} rattles when it is held, as with backlash or a long delay"

    def _overload(self) -> str:
        """Empty unless a motor had next to nothing left when it held the pose."""
        if self.held_load is None or not self._robot.servo.is_identity:
            return ""
        holding = self._robot.dynamics.gravity(self._start.state.position) + self.held_load
        shares = np.abs(holding) / self._robot.max_effort
        if shares.max() < _OVERLOADED:
            return ""
        return (
            f": {self._robot.joints[int(shares.argmax())]} needs {100 * shares.max():.0f} % of its "
            "max_effort in this pose. Lighten the load, or arm it less stretched out"
        )

    def _most_loaded(self) -> str:
        robot, excess = self._robot, self._hold.load(self._start.state.position)
        joint = int(np.abs(excess / robot.max_effort).argmax())
        return f"{robot.joints[joint]} takes {excess[joint]:+.3g} N m beside what the file says"

    def _give_up(self, reason: str) -> None:
        self.failure, self.is_over = reason, True
