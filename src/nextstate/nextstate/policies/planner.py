"""From a measurement to the desired next state: predict, act, and step the source simulator."""

import math

import numpy as np

from nextstate.arrays import Array
from nextstate.engines.engine import Engine
from nextstate.policies.task import Approach, Coast, Trajectory, cycle_sines, random_sines
from nextstate.policies.tracker import Tracker
from nextstate.ticks import (
    Desired,
    EpisodePlan,
    Estimate,
    Measurement,
    Outcome,
    State,
    Step,
)

_TICKS_KEPT = 256
_STRAY_MEMORY = 0.5  # s


class Planner:
    """Runs the task while the monitor is in control, and otherwise asks to stay put.

    The task starts anew on each arming. Once an episode has an ``outcome``, the robot comes to
    rest and holds until ``begin`` is called again.
    """

    _in_control: bool

    def __init__(self, source: Engine, plan: EpisodePlan | None = None) -> None:
        self._source = source
        self._robot = source.robot
        self._policy = Tracker(self._robot)
        self._forget()
        self.begin(plan or EpisodePlan())

    def begin(self, plan: EpisodePlan) -> None:
        """Start an episode on the next tick in control."""
        self.plan = plan
        self.outcome: Outcome | None = None
        self.has_started = False  # whether the task is under way

    def on_step(self, step: Step) -> None:
        """Learn what the monitor did with the last action."""
        if self._in_control and not step.mode.in_control:
            self._lose_control()
        self._in_control = step.mode.in_control
        tick = step.measurement.tick
        if tick in self._in_flight and step.command is not None and step.proposed is not None:
            self._in_flight[tick] = self._in_flight[tick] + (step.command - step.proposed)

    def on_estimate(self, estimate: Estimate) -> None:
        """Learn how far ahead to predict."""
        self._lateness = estimate.timing.lateness(self._robot.period)

    def desire(self, measurement: Measurement) -> Desired:
        """Where the source simulator goes from here under the policy."""
        if measurement.tick == 0:
            self._forget()
        self._advance_task(measurement)
        start, ticks_ahead = self._predict(measurement)
        time = measurement.stamp - self._path_stamp
        goal = self._path.at(time + ticks_ahead * self._robot.period)
        action = self._policy.act(start, goal) + self._exploration()
        desired = self._simulate(start, action)
        self._remember(measurement.tick, ticks_ahead, action, desired)
        reference = self._path.at(time) if ticks_ahead else goal
        return Desired(measurement, reference.state, start, action, desired, self.plan.layers)

    def _forget(self) -> None:
        self._lateness = 0  # ticks
        self._in_control = False
        self.has_started = False
        self._in_flight: dict[int, Array] = {}
        self._expected_velocity: dict[int, tuple[Array, int]] = {}  # and over how many ticks

    def _lose_control(self) -> None:
        if self.has_started and self.outcome is None and math.isfinite(self.plan.duration):
            self.outcome = Outcome.INTERRUPTED
        self.has_started = False

    def _advance_task(self, measurement: Measurement) -> None:
        stamp, position = measurement.stamp, measurement.state.position
        if not self._in_control:
            self._follow(Coast(State(position, np.zeros_like(position))), stamp)
        elif self.outcome is None and not self.has_started:
            self._start_task(stamp)
        elif self.outcome is None:
            self.outcome = self._judge(measurement)
            if self.outcome is not None:
                self._follow(Coast(self._path.at(stamp - self._path_stamp).state), stamp)

    def _start_task(self, stamp: float) -> None:
        plan, here = self.plan, self._path.at(stamp - self._path_stamp).state
        if plan.cycle is None:
            task = random_sines(self._robot, plan.seed, plan.speed)
        else:
            task = cycle_sines(plan.cycle, plan.speed)
        self._follow(Approach(here, task, self._robot, plan.speed), stamp)
        self._rng = np.random.default_rng([plan.seed, 0xE8])
        self._missed_velocity = np.zeros_like(here.velocity)
        self.has_started = True

    def _follow(self, path: Trajectory, stamp: float) -> None:
        self._path, self._path_stamp = path, stamp

    def _judge(self, measurement: Measurement) -> Outcome | None:
        period, state = self._robot.period, measurement.state
        expected, ticks = self._expected_velocity.get(measurement.tick, (state.velocity, 1))
        self._missed_velocity *= math.exp(-period / _STRAY_MEMORY)
        self._missed_velocity += (state.velocity - expected) / ticks
        limit = self._robot.spec.adaptation.stray_limit
        if self.plan.stop_on_stray and np.abs(self._missed_velocity).max() > limit:
            return Outcome.STRAYED
        if measurement.stamp - self._path_stamp >= self.plan.duration - period / 2:
            return Outcome.COMPLETED
        return None

    def _predict(self, measurement: Measurement) -> tuple[State, int]:
        """Roll the state through the commands that have not reached the motors yet.

        The inverse model chose each of them so that the *identified* robot does what the source
        does under the action. So stepping the source with those actions, plus whatever the
        monitor changed, rolls the identified model forward, every layer included.
        """
        state, tick = measurement.state, measurement.tick
        delay = self._lateness if self.plan.layers.delay and self._in_control else 0
        actions = [self._in_flight[k] for k in range(tick - delay, tick) if k in self._in_flight]
        for action in actions:
            state = self._simulate(state, action)
        return state, len(actions)

    def _simulate(self, state: State, action: Array) -> State:
        servo, limit = self._robot.servo, self._robot.max_effort
        self._source.set_state(state)
        if self._robot.spec.command.kind == "effort":
            self._source.step(np.clip(action, -limit, limit))
        else:
            self._source.step(lambda now: np.clip(servo.effort(action, now), -limit, limit))
        return self._source.read_state()

    def _exploration(self) -> Array | float:
        settings, robot = self._robot.spec.adaptation, self._robot
        if not (self.plan.exploration and self.has_started and self.outcome is None):
            return 0.0
        if self._rng.random() >= settings.exploration_share:
            return 0.0
        bound = self.plan.exploration * settings.exploration * robot.inertia / robot.servo.gain
        return self._rng.uniform(-bound, bound)

    def _remember(self, tick: int, ticks_ahead: int, action: Array, desired: State) -> None:
        self._in_flight[tick] = action
        self._expected_velocity[tick + ticks_ahead + 1] = (desired.velocity, ticks_ahead + 1)
        for memory in (self._in_flight, self._expected_velocity):
            if len(memory) > _TICKS_KEPT:
                del memory[next(iter(memory))]
