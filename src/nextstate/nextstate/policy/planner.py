"""From a measurement to the desired next state: predict, act, and step the source simulator."""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import (
    DIRECT,
    Desired,
    EpisodePlan,
    Estimate,
    ExternalForce,
    Layers,
    Measurement,
    Outcome,
    State,
    Step,
)
from nextstate.estimation.base.sources import base_source
from nextstate.estimation.predictor import JointPredictor
from nextstate.policy.learned_runner import LearnedRunner
from nextstate.policy.motion.commander import Commander
from nextstate.policy.motion.planning import Present
from nextstate.policy.prediction import IdentifiedPredictor, Predictor
from nextstate.policy.runners import PolicyRunner, TrackerRunner
from nextstate.policy.source import Source, Sources
from nextstate.policy.straying import Expectations
from nextstate.policy.touching import Touching
from nextstate.policy.tracking.task import Waypoint
from nextstate.policy.tracking.tracker import Tracker
from nextstate.sim.engine import Engine
from nextstate.sim.floating.identified import IdentifiedSimulator

_RECOVERY = 1.0  # s in which corrections fade in after direct, and pull a sagging arm back up
_UNCORRECTED_STRAY = 3.0  # times the limit, until the corrections are all applied


class Planner:
    """Runs the task while the monitor is in control, and otherwise asks to stay put.

    The task starts anew on each arming. Once an episode has an ``outcome``, the robot comes to
    rest and holds until ``begin`` is called again.
    """

    asked: Array  # the positions that the user wants on this tick, from which errors count
    _set_point: Array | None
    _in_control: bool
    _carried_by: Layers | None
    _external: ExternalForce | None

    def __init__(
        self, source: Engine, plan: EpisodePlan | None = None, runner: PolicyRunner | None = None
    ) -> None:
        self._sources = Sources(source)
        self._robot = robot = source.robot
        tracks = robot.spec.policy.has_reference
        self.runner = runner or (TrackerRunner(robot) if tracks else LearnedRunner(robot))
        self._identified = IdentifiedSimulator(robot) if robot.inverts_simulator else None
        self._estimator = base_source(robot)
        self.predictor: Predictor = (
            IdentifiedPredictor(self._identified, self._estimator)
            if self._identified
            else JointPredictor(robot)
        )
        self._tracker = Tracker(robot)
        self._touching = Touching(robot) if Touching.is_needed(robot) else None
        # A user can command an arm under the tracker, except during an episode with an end.
        self.commander = Commander(robot) if isinstance(self.runner, TrackerRunner) else None
        self._has_model = False  # whether the inverse model has a trained one
        self.uncorrected = ""  # why the plan's corrections are left out, if they are
        self.plan = EpisodePlan()
        self.outcome: Outcome | None = None
        self._forget()
        self.begin(plan or EpisodePlan())

    @property
    def refusal(self) -> str:
        """Why a user's commands are not followed now. Empty if they are."""
        if not self._in_control:
            return "the monitor is not armed, or has stopped the robot"
        is_episode = self.outcome is None and math.isfinite(self.plan.duration)
        return "a client's episode has the robot" if is_episode else ""

    def prepare(self, plan: EpisodePlan) -> None:
        """Load the policy or path that a plan names, so that a bad one is refused in time."""
        if isinstance(self.runner, LearnedRunner):
            self._sources.of(self.runner.policy_of(plan).source)
        elif isinstance(self.runner, TrackerRunner):
            self.runner.path_of(plan)

    def begin(self, plan: EpisodePlan) -> None:
        """Start an episode on the next tick in control."""
        self.prepare(plan)
        # A blocked episode goes back to the corrections that carried the robot before it.
        self._carried_by = self.plan.layers if self._in_control and self.plan.layers.any else None
        self._is_recovering = self._in_control and plan.layers.any and not self.plan.layers.any
        self.plan = plan
        self.obstruction = ""  # why the episode was blocked, if it was
        self.outcome = None
        self.has_started = False  # whether the task is under way
        self._has_begun_anew = True

    def hold(self) -> None:
        """Have no task: come to rest, and from then on keep the pose of each arming."""
        self.begin(EpisodePlan(layers=self.plan.layers))
        self.outcome = Outcome.COMPLETED

    def steer(self, velocity: Array | None) -> None:
        """Give a learned policy its velocity command, shape (3,); None leaves it to the plan."""
        if isinstance(self.runner, LearnedRunner):
            self.runner.steer(velocity)

    def on_step(self, step: Step) -> None:
        """Learn what the monitor did with the last action."""
        if self._in_control and not step.mode.in_control:
            self._lose_control()
        self._in_control, self._authority = step.mode.in_control, step.restraint.authority
        self._step, self._external = step, step.external
        if isinstance(self.runner, LearnedRunner):
            self.runner.halts = step.halts
        self.predictor.on_step(step)

    def on_estimate(self, estimate: Estimate) -> None:
        """Learn how to predict."""
        self.predictor.on_estimate(estimate)
        self._has_model = bool(estimate.model_id)

    def desire(self, measurement: Measurement) -> Desired:
        """Where the source simulator goes from here under the policy."""
        if measurement.tick == 0:
            self._forget()
        if self._estimator:
            measurement = self._estimator.complete(measurement)
        if self._has_begun_anew and self.commander and self.commander.is_active:
            self.runner.finish(measurement)
            self.commander.release("a client has taken the robot")
        self._has_begun_anew = False
        self._advance_task(measurement)
        if desired := self._act_with_other_gains(measurement):
            return desired
        source = self._sources.acting(self.runner, measurement.stamp)
        start, ahead = measurement.state, 0.0
        self.uncorrected = source.why_uncorrected(self._has_model) if self.plan.layers.any else ""
        layers = DIRECT if self.uncorrected else self.plan.layers
        if layers.delay or layers.estimator:
            predicted = self.predictor.predict(measurement, layers)
            start, ahead = predicted if self._in_control else (start, ahead)
        if self.commander:
            self._take_commands(self.commander, measurement, ahead * self._robot.period)
        waypoint = self.runner.waypoint(measurement.stamp)
        self._sense(measurement, waypoint)
        if waypoint is None or self._robot.inverts_simulator:
            desired = self._step_source(source, measurement, start, ahead, layers)
        else:
            desired = self._track(measurement, waypoint, start, ahead)
        self.predictor.on_desired(desired.start, desired.next)
        self._note_asked(desired, waypoint)
        return desired

    def close(self) -> None:
        """Release its own simulators. The one that it was given stays its owner's."""
        self._sources.close()
        if self.commander:
            self.commander.release("the policy node is ending")
        if self._identified:
            self._identified.close()

    def _forget(self) -> None:
        self._in_control, self._authority, self._set_point = False, 1.0, None
        self.has_started = False
        self._unblock()
        self.predictor.forget()
        self._expected = Expectations(self._robot)
        self._external = None
        if self._touching:
            self._touching.forget()

    def _act_with_other_gains(self, measurement: Measurement) -> Desired | None:
        """The source and the model have the robot file's gains, so such a policy runs direct."""
        runner, state = self.runner, measurement.state
        repertoire = runner.acting_repertoire if isinstance(runner, LearnedRunner) else None
        if not (repertoire and repertoire.changes_gains):
            return None
        action, self.asked = runner.act(state, measurement.stamp, 1.0), state.position
        reference = State(state.position, state.velocity)
        return Desired(measurement, reference, state, action, state, DIRECT, gains=repertoire.gains)

    def _take_commands(self, commander: Commander, measurement: Measurement, lead: float) -> None:
        if refusal := self.refusal:
            commander.release(refusal)
        elif commander.is_asked or commander.is_active:
            runner = cast(TrackerRunner, self.runner)
            commander.advance(measurement, lead, runner.reference)
            runner.obey(commander)
            self.outcome = self.outcome or Outcome.COMPLETED  # a command ends the endless task

    def _note_asked(self, desired: Desired, waypoint: Waypoint | None) -> None:
        """A stream's set-point, a learned policy's last one for its servos, or the reference."""
        robot, streamed = self._robot, self.commander.set_point if self.commander else None
        before, self._set_point = self._set_point, None
        if (
            desired.goal is None
            and robot.spec.command.kind == "position"
            and not robot.has_contacts
        ):
            self._set_point = desired.action
        candidates = streamed, before, (waypoint or desired.reference).position
        self.asked = next(each for each in candidates if each is not None)

    def _track(
        self, measurement: Measurement, waypoint: Waypoint, start: State, ahead: float
    ) -> Desired:
        """The tracker is exact on the description, so its own law says where the source goes.

        It has no memory, and so can also say what it would do with the state as measured.
        """
        robot, tracker, noise = self._robot, self._tracker, self._exploration()
        lead, measured = ahead * robot.period, measurement.state
        goal = (lead and self.runner.waypoint(measurement.stamp + lead)) or waypoint
        if self.commander and not self.refusal:
            self.commander.present = Present(measurement.stamp + lead, goal)
        if self._touching:
            waypoint, goal = map(self._touching.displaced, (waypoint, goal))
        if not robot.servo.is_identity:  # a servo keeps to its path, and needs no filter
            position = measured.position + goal.position - waypoint.position
            start = State(position, measured.velocity) if lead else measured
        action = direct = tracker.act(measurement.state, waypoint) + noise
        if start is not measurement.state:
            action = tracker.act(start, goal) + noise
        start, end = tracker.outcome(start, goal)
        if isinstance(noise, np.ndarray) and robot.servo.is_identity:
            kick = robot.period * np.linalg.solve(robot.dynamics.mass_matrix(start.position), noise)
            end = State(end.position + robot.period / 2 * kick, end.velocity + kick)
        known = self.plan.layers, direct, goal.state, lead
        return self._completed(
            Desired(measurement, waypoint.state, start, action, end, *known), ahead
        )

    def _step_source(
        self, source: Source, measurement: Measurement, start: State, ahead: float, layers: Layers
    ) -> Desired:
        """A learned policy acts once a tick, on the state as far as the prediction is trusted."""
        measured = measurement.state
        if (
            not self._robot.inverts_simulator
            and (trust := 0.0 if layers.shadow else self._authority) < 1
        ):
            position = measured.position + trust * (start.position - measured.position)
            velocity = measured.velocity + trust * (start.velocity - measured.velocity)
            start, ahead = State(position, velocity), trust * ahead
        pace = self.predictor.pace(layers)
        lag = self._identified.timing.lag if self._identified else 0.0
        states = [start, source.seen(measured, start, ahead * self._robot.period, lag)]
        if pace != 1.0:
            states = [each.sped_up(1 / pace) for each in states]
        if (shift := self._touching.shift if self._touching else None) is not None:
            states = [State(each.position - shift, each.velocity) for each in states]
        first, seen = states
        # Its goals come from a person, and are not known ahead.
        action, direct = self._act(measurement, seen, pace)
        end = source.step(first, action, pace)
        if source.has_other_body and not self._robot.inverts_simulator:
            action, direct = source.as_described(action, first, end), action
        end = end if pace == 1.0 else end.sped_up(pace)
        if shift is not None:  # the same effort beside gravity, and the same motion, where it is
            servo, gravity = self._robot.servo, self._robot.dynamics.gravity
            effort = servo.effort(action, first) - gravity(first.position) + gravity(start.position)
            action, end = servo.command(effort, start), State(end.position + shift, end.velocity)
        reference = self._reference(measurement)
        return self._completed(
            Desired(measurement, reference, start, action, end, layers, direct), ahead
        )

    def _completed(self, desired: Desired, ahead: float) -> Desired:
        if self._touching:
            desired = self._touching.complete(desired)
        self._expected.remember(desired.measurement.tick, ahead, desired.next)
        return desired

    def _sense(self, measurement: Measurement, waypoint: Waypoint | None) -> None:
        if isinstance(self.runner, LearnedRunner):
            self.runner.sense(measurement, self._external.wrench if self._external else np.zeros(6))
        if self._touching:
            if not self._in_control:
                self._touching.forget()
            felt = self._external if self._in_control else None
            self._touching.sense(measurement, felt, self.plan.layers, waypoint)

    def _act(self, now: Measurement, seen: State, pace: float) -> tuple[Array, Array | None]:
        """The action, and on a floating base the one for the state as measured, if that differs.

        The policy remembers only the one that is sent.
        """
        runner, noise = self.runner, self._exploration()
        if seen is now.state or not (
            self._robot.inverts_simulator and isinstance(runner, LearnedRunner)
        ):
            return runner.act(seen, now.stamp, pace) + noise, None
        if self.plan.layers.shadow:
            action = runner.peek(seen, now.stamp)
            direct = runner.act(now.state, now.stamp, 1.0)
            return (direct if action is None else action) + noise, direct + noise
        measured = runner.peek(now.state, now.stamp)
        action = runner.act(seen, now.stamp, pace)
        return action + noise, None if measured is None else measured + noise

    def _lose_control(self) -> None:
        if self.has_started and self.outcome is None and math.isfinite(self.plan.duration):
            self.outcome = Outcome.INTERRUPTED
        self.has_started = False
        self._unblock()

    def _unblock(self) -> None:
        """An endless task looks for a way again on each arming."""
        self._carried_by = None
        if self.outcome is Outcome.BLOCKED and not math.isfinite(self.plan.duration):
            self.outcome, self.obstruction = None, ""

    def _advance_task(self, measurement: Measurement) -> None:
        if not self._in_control:
            self.runner.stand_by(measurement)
        elif self.outcome is None and not self.has_started:
            if self._carried_by and self.plan.stop_when_near and not self.plan.layers.any:
                self._block(self.runner.sag_problem(self._step))
            if self.outcome is None:
                self.runner.start(self.plan, measurement)
            self._rng = np.random.default_rng([self.plan.seed, 0xE8])
            self._expected.restart()
            self._started, self.has_started = measurement.stamp, True
        elif self.outcome is None:
            self.outcome = self._judge(measurement)
            if self.outcome is None:
                self._block(self.runner.obstruction(measurement))
            if self.outcome is not None:
                self.runner.finish(measurement)
        elif not self.has_started:  # it was told to hold, or armed again after its episode
            if self._robot.has_free_base:  # only its policy can keep it up
                self.runner.start(EpisodePlan(), measurement)
            self.runner.finish(measurement)
            self.has_started = True

    def _block(self, obstruction: str) -> None:
        if obstruction:
            self.outcome, self.obstruction = Outcome.BLOCKED, obstruction
            if self._carried_by and not self.plan.layers.any:
                self.plan = replace(self.plan, layers=self._carried_by)

    def _judge(self, measurement: Measurement) -> Outcome | None:
        # Every footfall would count as straying; the fall detector ends such episodes instead.
        if self.plan.stop_on_stray and not self._robot.has_contacts and self._strays(measurement):
            return Outcome.STRAYED
        if measurement.stamp - self._started >= self.plan.duration - self._robot.period / 2:
            return Outcome.COMPLETED
        return None

    def _strays(self, measurement: Measurement) -> bool:
        if self._is_recovering and measurement.stamp - self._started < _RECOVERY:
            return False
        missed = self._expected.missed(measurement, bool(self.runner.waypoint(measurement.stamp)))
        limit = self._robot.spec.adaptation.stray_limit
        if self.plan.layers.any and self._authority < 1:  # a healthy robot misses more meanwhile
            limit *= _UNCORRECTED_STRAY
        return missed > limit

    def _reference(self, measurement: Measurement) -> State:
        """A learned policy has no trajectory. What it wanted is where the source took it."""
        wanted = self.runner.waypoint(measurement.stamp) or self._expected.of(measurement)
        return State(wanted.position, wanted.velocity)

    def _exploration(self) -> Array | float:
        settings, robot = self._robot.spec.adaptation, self._robot
        if not (self.plan.exploration and self.has_started and self.outcome is None):
            return 0.0
        if self._rng.random() >= settings.exploration_share:
            return 0.0
        bound = self.plan.exploration * settings.exploration * robot.inertia / robot.servo.gain
        return self._rng.uniform(-bound, bound)
