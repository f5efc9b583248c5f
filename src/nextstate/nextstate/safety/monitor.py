"""The one place that decides what reaches the motors."""

from collections import deque
from dataclasses import replace
from typing import cast

from nextstate.control.model import Model
from nextstate.core.arrays import Array
from nextstate.core.ticks import Estimate, Imu, Measurement, Mode, Proposal, Step
from nextstate.robot.robot import Robot
from nextstate.safety.alarm import Alarm, Verdict
from nextstate.safety.arming.sequence import ArmingTest
from nextstate.safety.detection.supervisor import ModeSupervisor
from nextstate.safety.force.estimator import ForceEstimator
from nextstate.safety.inputs.proposals import ProposalFeed
from nextstate.safety.inputs.skew import ClockSkew
from nextstate.safety.legged import ImuFeed, make_limits
from nextstate.safety.output_stage import OutputStage, Passed
from nextstate.safety.response.response import ResponseChecks

REQUESTED_STOP = "stop was requested"
_ALARMS_KEPT = 256
_MISSED_TICK = 1.5  # periods without a proposal after which the timer runs the fallback
_SINKING = ". The fallback does not balance: any stop lets the robot sink or fall"


class Monitor:
    """The gate between proposals and the motors. ``now`` is in s on a steady clock.

    It sends nothing before it is first armed. From then on it is never silent, since the robot
    would keep its last command, except while the watchdog has the robot. ``auto_arm`` is for
    simulation: tick 0 then clears everything and arms, without a blend.
    """

    mode: Mode
    reason: str
    _output: OutputStage
    _yielded: bool  # to the watchdog
    _test: ArmingTest | None
    force: ForceEstimator | None

    def __init__(self, robot: Robot, model: Model | None = None, auto_arm: bool = False) -> None:
        self._robot = robot
        self._auto_arm = auto_arm
        self._limits = make_limits(robot)
        self._alarms: deque[Alarm] = deque(maxlen=_ALARMS_KEPT)
        self._supervisor = ModeSupervisor(robot, self._alarms.append)
        self._has_own_states = False
        self._passed: Passed | None = None
        self._tested: ArmingTest | None = None  # one that has passed, with no danger since
        self._skew = ClockSkew()
        self._estimated_model: str | None = None
        self._imu = ImuFeed(robot) if robot.has_free_base else None
        self.model = model
        self._forget()
        self._supervisor.load_model(model)

    @property
    def measurement(self) -> Measurement | None:
        """The latest believable state."""
        return self._output.feed.latest

    @property
    def danger(self) -> str | None:
        """Why the stop action is needed. It stays until a reset."""
        return self._output.danger

    @property
    def contact(self) -> Array | None:
        """The part of the last command that presses on an obstacle, in N m."""
        return self._output.contact

    @property
    def is_silent(self) -> bool:
        """Whether it leaves the robot to the driver's timeout, or has never had it."""
        return self._output.is_silent

    @property
    def is_testing(self) -> bool:
        """Whether the arming test, or the search for why it failed, is under way."""
        return self._test is not None

    def load_model(self, model: Model | None) -> None:
        """Swap the model against which changes are detected."""
        self._supervisor.load_model(model)
        self.force = self.force and ForceEstimator(self._robot, model)
        self._output.unmodelled = 0.0
        self.model = model

    def on_estimate(self, estimate: Estimate) -> None:
        """Take the online estimate, by which recovery from a change is judged."""
        self._estimated_model = estimate.model_id
        self._supervisor.on_estimate(estimate)
        if self.force:
            self.force.on_estimate(estimate)

    def on_measurement(self, measurement: Measurement, now: float) -> None:
        """Take the joint states first hand. Without them, those in the proposals are used."""
        self._has_own_states = True
        if not self._auto_arm:  # a simulation's clock only starts over, and does so for all
            self._skew.add(measurement)
        self._see(measurement, now)

    def on_imu(self, imu: Imu, stamp: float, now: float) -> None:
        """Take a floating base's IMU, which has to come first hand if the joint states do."""
        if self._imu:
            self._imu.add(imu, stamp, now)

    def on_proposal(self, proposal: Proposal, now: float) -> Step:
        """Decide one tick's command, and review the tick."""
        return self.review(self.answer(proposal, now))

    def answer(self, proposal: Proposal, now: float) -> Step:
        """Only the work that bears on the command. Send that, and then call ``review``."""
        measurement = proposal.measurement
        if self._auto_arm and measurement.tick == 0:
            self._start_run(now)
        if self._auto_arm or not self._has_own_states:
            self._see(measurement, now)
        self._tick = measurement.tick
        self._proposals.add(proposal, self.measurement, self.mode.in_control, now)
        self._check_inputs(now)
        is_judged = bool(self._response.problem) or self._supervisor.may_stop(measurement)
        if self.mode.in_control and is_judged:
            self._supervise(proposal)
        self._passed = (
            self._output.pass_on(proposal, now, is_judged) if self.mode.in_control else None
        )
        command = self._passed.command if self._passed else self._fall_back(now)
        asked = proposal.command, proposal.reference, proposal.disturbance, proposal.restraint
        drive = self._output.drive(command, proposal if self._passed else None)
        contact, touch = proposal.contact, self.force.touch(proposal.touch) if self.force else None
        return Step(measurement, self.mode, command, *asked, contact, drive=drive, touch=touch)

    def review(self, step: Step) -> Step:
        """The rest of the tick, which can change its mode between running and caution."""
        passed, self._passed = self._passed if self.mode.in_control else None, None
        has_other_gains = passed and self._output.gains(passed.proposal)
        step = replace(step, command=None) if has_other_gains else step
        step = replace(step, external=self.force.update(step)) if self.force else step
        if passed is None:
            return step
        proposal, wanted, command, saturated, is_judged = passed
        if not is_judged:
            self._supervise(proposal)
        self._limited_ticks += command.tolist() != wanted.tolist()
        if has_other_gains:
            self._supervisor.restart()
        else:
            self._supervisor.sent(command, saturated, proposal.measurement.stamp)
            self._response.update(proposal, command, saturated, self.force)
        self._output.contact = self._response.pressing(proposal)
        return step if step.mode is self.mode else replace(step, mode=self.mode)

    def on_timer(self, now: float) -> Step | None:
        """Check the inputs' age, and run the fallback if no proposals do. Call it every tick."""
        self._check_inputs(now)
        self._follow_test(now)
        driven = self._proposals.age(now) < _MISSED_TICK * self._robot.period
        if self.mode.in_control or driven or not self._output.is_due(now):
            return None
        command = self._fall_back(now)
        if command is None or self.measurement is None:
            return None
        self._tick += 1  # never 0, which would start a fresh run
        stamp = self.measurement.stamp - self._skew.seconds  # Steps keep to the proposals' clock
        measurement = replace(self.measurement, tick=self._tick, stamp=stamp)
        return Step(measurement, self.mode, command, drive=self._output.drive(command, None))

    def arm(self, now: float) -> Verdict:
        """Hand the robot to the stack untested, if every input is fresh and within limits."""
        return self.answer_at_once(now) or self._take_control(None)

    def test_and_arm(self, now: float) -> None:
        """The same after the arming test. When ``is_testing`` ends, see ``verdict``."""
        if self._test:
            return
        is_at_surface = bool(self.force and self.force.is_at_surface)
        if verdict := self.answer_at_once(now):
            self.verdict = verdict
        elif self._robot.has_free_base:  # only its policy can hold it
            self.verdict = self._take_control(None)
        elif self._output.feed.sensors.is_a_copy():
            self.verdict = Verdict(False, "cannot arm: the joint states are frozen")
        elif is_at_surface and self._tested:  # its probe would push into the surface
            self.verdict = self._take_control(self._tested.friction(), self._tested.caveat)
        else:
            self._output.expect_load(self.model)
            known = list(self._output.feed.sensors.recent), self._output.load()
            self._test = ArmingTest(self._robot, self.model, *known, is_at_surface)
            self._output.run(self._test)
            self.reason = "testing the robot file"

    def stop(self, now: float, fault: str | None = None) -> Verdict:
        """Latch the fallback, on request or for a fault that only the caller can see."""
        if not (self.mode.moves or self._test):
            return Verdict(True, f"already stopped ({self.mode.value})")
        self._latch(fault or REQUESTED_STOP, alarm=fault is not None)
        return Verdict(True, f"stopped; the fallback is '{self._robot.fallback}'")

    def reset(self, now: float) -> Verdict:
        """Clear the latch. The fallback keeps the robot until the next arming."""
        if self.mode.moves:
            return Verdict(False, "armed; stop first")
        if self._test:
            return Verdict(False, "the arming test is under way")
        if self.mode is Mode.DISARMED:
            return Verdict(True, "already disarmed")
        if (problem := self._output.feed.problem(now)) or self.measurement is None:
            return Verdict(False, f"cannot reset: {problem}")
        self._tested = None if self.danger else self._tested
        answer = "nothing is sent until it is armed"
        if self._yielded or self.danger or self._output.last is not None:
            answer = self._output.describe_reset()
            self._output.reset(self.measurement)
        self._yielded = False
        self.mode, self.reason = Mode.DISARMED, "reset"
        return Verdict(True, f"disarmed; {answer}")

    def watchdog_took_over(self, now: float, command: Array | None = None) -> None:
        """Stay silent until reset. With the watchdog's commands, a reset carries on its load."""
        if not self._yielded:
            self._latch("the watchdog took over")
            self._yielded = True
        if command is not None and self._limits.is_usable(command):
            self._output.note(command)

    def take_alarms(self) -> list[Alarm]:
        """The alarms since the last call."""
        alarms = list(self._alarms)
        self._alarms.clear()
        return alarms

    def status(self) -> dict[str, str]:
        """Readable values for diagnostics."""
        return {
            "mode": self.mode.value,
            "reason": self.reason,
            "limited_ticks": str(self._limited_ticks),
            **self._supervisor.status(),
            **(self.force.status() if self.force else {}),
        }

    def _forget(self) -> None:
        self.mode, self.reason = Mode.DISARMED, "not armed yet"
        self.verdict, self._test = Verdict(False, self.reason), None
        self._output = OutputStage(self._robot, self._limits)
        self._response = self._watch_response(None)
        self.force = None if self._robot.has_contacts else ForceEstimator(self._robot, self.model)
        self._yielded, self._tick, self._limited_ticks = False, 0, 0
        self._proposals = ProposalFeed(self._robot, self._limits, self._skew)
        self._supervisor.forget()

    def _start_run(self, now: float) -> None:
        self._forget()
        self.mode, self.reason = Mode.RUNNING, ""
        if self._imu:
            self._imu.start_over(now)

    def answer_at_once(self, now: float) -> Verdict | None:
        """To a request to arm, unless it may go ahead."""
        if self.mode.in_control:
            return Verdict(True, "already armed")
        self._check_inputs(now)
        if self.mode is Mode.FALLBACK:
            return Verdict(False, f"the fallback is latched ({self.reason}); reset first")
        if problem := self._input_problem(now):
            return Verdict(False, f"cannot arm: {problem}")
        is_estimated = self.model is None or self.model.id in ("", self._estimated_model)
        if self._robot.inverts_simulator and not is_estimated:
            # The policy node learns the model's delay from the estimates alone.
            return Verdict(False, "cannot arm: the sysid node has sent no estimate of this model")
        return None

    def _take_control(self, friction: Array | None, caveat: str = "") -> Verdict:
        self._output.expect_load(self.model)
        self._output.start_blend(cast(Measurement, self.measurement))
        self._supervisor.restart()
        self._response = self._watch_response(friction)
        self.mode, self.reason = Mode.RUNNING, ""
        return Verdict(True, f"armed{_SINKING if self._robot.has_free_base else caveat}")

    def _watch_response(self, friction: Array | None) -> ResponseChecks:
        known_delay = self.model.timing.seconds(self._robot.period) if self.model else 0.0
        return ResponseChecks(self._robot, self._limits.max_age + known_delay, friction)

    def _follow_test(self, now: float) -> None:
        if (test := self._test) is None:
            return
        test.diagnose()
        if test.failure:
            self._fail_test(test)
        if not test.is_over:
            return
        self._test = None
        if test.failure:
            self.verdict = Verdict(False, self.reason)
            self._raise_alarm()
        elif verdict := self.answer_at_once(now):
            self._latch(verdict.message)
            self._output.take_over(cast(Measurement, self.measurement))
            self.verdict = verdict
        else:
            self._tested = test
            self._output.note_load(cast(Array, test.held_load), self.model)
            self.verdict = self._take_control(test.friction(), test.caveat)

    def _fail_test(self, test: ArmingTest) -> None:
        self.mode, self.reason = Mode.FALLBACK, f"the arming test failed: {test.failure}"
        self._output.fail_arming(test.held_load)

    def _see(self, measurement: Measurement, now: float) -> None:
        last = self.measurement if self._auto_arm and self._has_own_states else None
        if last and self._limits.jump(last, measurement):
            return  # a simulator's reset moves the robot, and its states may overtake tick 0
        problem = self._output.see(measurement, now)
        if self._test and self.measurement is measurement:
            self._test.on_measurement(measurement)
            if self._test.failure:
                self._fail_test(self._test)
        self._output.give_up(problem or self._output.feed.sensors.problem)
        if self.danger:
            self._latch(self.danger)
            self._report_danger()
        elif self.mode.in_control and (
            problem := problem or self._limits.violation(measurement.state)
        ):
            self._latch(problem)

    def _report_danger(self) -> None:
        """One that arises in the fallback is news, though the mode stays."""
        if self.danger and self.danger not in self.reason and not self._test:
            self.reason = f"{self.reason}, and then {self.danger}"
            self._raise_alarm()

    def _input_problem(self, now: float) -> str | None:
        feed = self._output.feed
        by_imu = self._imu.problem(now) if self._imu and self._has_own_states else None
        if problem := feed.problem(now) or by_imu:
            return problem
        state = cast(Measurement, feed.latest).state
        if problem := self._proposals.problem(now, state.velocity):
            return problem
        # In control, each state was checked as it arrived.
        return None if self.mode.in_control else self._limits.refusal(state)

    def _check_inputs(self, now: float) -> None:
        if self.mode.in_control:
            if (problem := self._input_problem(now)) is None:
                return
            self._latch(problem)
        if self._output.last is not None and (problem := self._output.feed.problem(now)):
            self._latch(problem)
            self._output.give_up(self._output.feed.loss(now))

    def _supervise(self, proposal: Proposal) -> None:
        mode, reason = self._supervisor.judge(proposal)
        if mode is Mode.FALLBACK or self._response.problem:
            self._latch(self._response.problem or reason)
        else:
            self.mode, self.reason = mode, reason

    def _latch(self, reason: str, alarm: bool = True) -> None:
        if self.mode is Mode.FALLBACK:
            return
        if (self.mode.moves or self._test) and self.measurement is not None:
            if self.mode.in_control and self._response.following.may_be_wound_up:
                self._output.distrust_commands()
                self._output.expect_load(self.model)
            self._output.take_over(self.measurement)
        if self.mode.in_control:
            self._output.give_up(self._response.unholdable, feedback_harms=True)
        if self._test:
            self._test = None
            self.verdict = Verdict(False, f"the arming test was cut off: {reason}")
        self.mode, self.reason = Mode.FALLBACK, reason
        if alarm:
            self._raise_alarm()

    def _raise_alarm(self) -> None:
        stamp = self.measurement.stamp if self.measurement else 0.0
        self._alarms.append(Alarm("fallback", stamp, self.reason))

    def _fall_back(self, now: float) -> Array | None:
        command = None if self._yielded else self._output.fallback_command(now)
        if command is None:
            return None
        command = self._output.send(command, now)
        if self._test:
            self._test.sent(command)
        return command
