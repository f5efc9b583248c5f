"""The monitor node: proposals in, the robot's commands out."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import get_args

from nextstate_msgs import msg
from sensor_msgs.msg import Imu, JointState
from std_msgs.msg import Empty, String

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import Mode, Step
from nextstate.runtime.parts import make_monitor
from nextstate.safety.alarm import Verdict
from nextstate.safety.fallback.shutdown import Braking
from nextstate.safety.legged import make_limits
from nextstate.safety.legged_monitor import Goal, LeggedMonitor
from nextstate_monitor.pace import Pace
from nextstate_monitor.preflight import Preflight
from nextstate_monitor.requests import Requests
from nextstate_monitor.sender import CommandSender
from nextstate_monitor.steps import StepPublisher
from nextstate_monitor.stop_action import StopCaller
from nextstate_ros import base_wire, convert, topics, wire
from nextstate_ros.diagnostics import ERROR, OK, WARN, Health
from nextstate_ros.hardware import check_for_hardware
from nextstate_ros.identity import Identity
from nextstate_ros.models import ModelSlot
from nextstate_ros.node import StackNode
from nextstate_ros.process import run_node
from nextstate_ros.states import StateReader
from nextstate_ros.turns import Turn, Turns
from nextstate_ros.waiting import Waiting

_PEERS = ("sim_bridge", "sysid", "watchdog", "recorder")  # a proposal proves the other two
_PATIENCE = 30.0  # s after which a simulation starts without some of them
_LISTENING = 0.05  # s for reading what arrived during a stall, before acting again
_LINGER = 0.5  # s of fallback before the process ends, at least
_PACING = 3.0  # s that a request to arm waits for enough ticks to judge the machine by
_UNGUARDED = 0.1  # s without a sign of the watchdog's life, beyond the inputs' greatest age
_LEVELS = dict.fromkeys(Mode, OK) | {Mode.CAUTION: WARN, Mode.FALLBACK: ERROR}


class MonitorNode(StackNode):
    """On hardware it starts disarmed. In a simulation it arms on each tick 0."""

    name = "monitor"
    parameters = ("model", "start", "cpus")
    urgent = speaks_for_graph = True

    def load(self) -> None:
        if not self.settings.simulated:
            check_for_hardware(self.robot)
        self._slot = ModelSlot(self)
        self._stop = StopCaller(self)
        self._limits = make_limits(self.robot)
        self._braking = Braking(self.robot)

    def connect(self) -> None:
        settings = self.settings
        self._refuse_second_monitor()
        self._monitor = make_monitor(
            self.robot, self._slot.model, settings.simulated, settings.start == "passive"
        )
        self._sender = CommandSender(self)
        self._out = StepPublisher(self, self._monitor)
        self._states = StateReader(self)
        self._pace = Pace(self.robot.period)
        self._waiting = Waiting(self)
        self._preflight = Preflight(self, self._stop, self._waiting)
        self._stops = 0
        self._sent: Array | None = None
        self._takeover = self._released = 0
        self._stamp = 0.0
        self._connected_at = self._beaten = time.monotonic()
        self._heard = self._listening_until = self._guarded = 0.0
        self._begun, self._ending = not settings.simulated, False
        turns = Turns(settings.lockstep, self._may_begin)
        if settings.lockstep:
            self.every(0.1, turns.advance)
        else:
            self._heartbeats = self.publisher(topics.HEARTBEAT)
            self.subscribe(topics.TAKEOVER, self._on_takeover)
            self.subscribe(topics.ALIVE, self._on_alive, wakes=False)
            # In a process of its own, it can check a state while the policy node works on it.
            self.subscribe(wire.state_topic(self.robot), self._on_state, wakes=not self.handoff)
            if self.robot.has_free_base:
                self._imu_of = base_wire.ImuReader(self.robot, settings.simulated)
                self.subscribe(base_wire.imu_topic(self.robot), self._on_imu, wakes=False)
            if (
                self.robot.has_free_base
                and self.robot.spec.base.state == "odom"
                and not settings.simulated
            ):
                keep = partial(self._preflight.keep, "odom")
                self.subscribe(base_wire.odom_topic(self.robot), keep, wakes=False)
            self.every(self.robot.period, self._on_timer)
        self.subscribe(topics.ESTIMATE, turns.take(Turn.ESTIMATE, self._on_estimate))
        on_proposal = self.meter.around(self._on_proposal)
        self.subscribe(topics.PROPOSAL, turns.take(Turn.INPUT, on_proposal))
        self._take_requests()
        self._slot.serve(self._monitor.load_model)
        identity = Identity.of(self.robot, settings.simulated)
        self.publisher(topics.IDENTITY).publish(String(data=identity.text()))
        self._out.publish_changes()

    def wind_down(self) -> None:
        self._ending = True
        self._stops += 1
        if self._sender.has_sent and not self.settings.simulated:
            self._monitor.stop(self._now())
            self._stop.rearm()  # an earlier stop may have been undone since

    def may_end(self, waited: float) -> bool:
        if self.settings.simulated or not self._sender.has_sent:
            return True
        if not self._braking.is_over(self._monitor.measurement, waited):
            return False
        self._stop.call("shutting down")
        return waited > _LINGER and not self._stop.is_unfinished

    def disconnect(self) -> None:
        if self._sent is not None:
            self._sender.leave()

    def health(self) -> Health:
        mode, reason = self._monitor.mode, self._monitor.reason
        values = self._monitor.status() | self._pace.take() | {"model": self._slot.id}
        if failure := self._stop.failure:
            return Health(ERROR, f"{mode.value}: {reason}; {failure}", values)
        if _LEVELS[mode] == OK and (problem := self._warning()):
            return Health(WARN, f"{mode.value}, but {problem}", values)
        return Health(_LEVELS[mode], f"{mode.value}: {reason}" if reason else mode.value, values)

    def _warning(self) -> str | None:
        """What a person should know, though control goes on."""
        is_guarded = self.settings.lockstep or self.count_publishers(topics.TAKEOVER.name)
        if self._monitor.mode.in_control and not is_guarded:
            return "no watchdog runs"
        by_sensor = self._monitor.force.problem if self._monitor.force else None
        return self._stop.problem or self._slot.problem or self._pace.problem or by_sensor

    def _take_requests(self) -> None:
        quick = {"stop": self._request_stop, "reset": self._reset}
        slow: dict[str, Callable[[], Awaitable[Verdict]]] = {"arm": self._arm}
        slow |= {goal: partial(self._pose, goal) for goal in get_args(Goal)}
        requests = Requests(self, self._waiting, quick, slow, self._announce)
        if isinstance(monitor := self._monitor, LeggedMonitor):
            requests.listen_to_gamepad(lambda: monitor.next_posture)

    def _refuse_second_monitor(self) -> None:
        """In a simulation the bridge has already made sure of being alone."""
        if not self.settings.simulated and self.discovered_publishers_of(topics.STEP.name):
            raise InputError(
                f"a monitor already publishes {self.resolve_topic_name(topics.STEP.name)}. "
                "End that graph, or give this one another namespace:=NAME."
            )

    def _now(self) -> float:
        return self._stamp if self.settings.lockstep else time.monotonic()

    def _may_begin(self) -> bool:
        """A simulation arms itself, so it waits for the nodes that are still starting."""
        if not self._begun:
            impatient = time.monotonic() - self._connected_at > _PATIENCE
            self._begun = impatient or all(map(self.is_active, _PEERS))
        return self._begun and (not self.settings.lockstep or self._sender.may_send())

    def _has_stalled(self) -> bool:
        """After a stall the watchdog may have the robot, and its word may still be unread.

        Only a new state shows that messages reach this node again.
        """
        if self.settings.lockstep:
            return False
        now, measurement = time.monotonic(), self._monitor.measurement
        commanding, silence = self._sent is not None, now - self._beaten
        if (
            commanding
            and measurement
            and self._limits.is_overdue(silence, measurement.state.velocity)
        ):
            self._beaten = self._listening_until = now + _LISTENING
        return self._heard < self._listening_until

    def _on_state(self, message: JointState) -> None:
        self._preflight.keep("states", message)
        if measurement := self._states.read(message):
            self._heard = self.arrival()
            self._monitor.on_measurement(measurement, self._heard)
            self._pace.on_state(measurement.stamp, self._heard)
            self._avert_danger()

    def _on_imu(self, message: Imu) -> None:
        self._preflight.keep("imu", message)
        if imu := self._imu_of(message):
            stamp, joints = convert.seconds_of(message.header.stamp), self._monitor.measurement
            if joints and (link := self._imu_of.link):
                imu = link.at_base(imu, joints.state, stamp)
            self._monitor.on_imu(imu, stamp, self.arrival())

    def _on_estimate(self, message: msg.Estimate) -> None:
        self._slot.estimated = message.model_id
        self._monitor.on_estimate(convert.estimate_of(message))

    def _on_proposal(self, message: msg.Proposal) -> None:
        if self._has_stalled() or (message.tick.number == 0 and not self._may_begin()):
            return
        if self.settings.simulated and message.tick.number == 0:
            self._released = self._takeover
        self._stamp = message.tick.stamp
        step = self._send(self._monitor.answer(convert.proposal_of(message), self._now()))
        self._avert_danger()
        self._pace.on_answer(message.tick.stamp, step.mode.in_control)
        self._out.publish(self._monitor.review(step), message.tick)
        self._out.publish_changes()

    def _on_timer(self) -> None:
        self._waiting.poll()
        if self._has_stalled():
            if time.monotonic() - self._listening_until > self._limits.max_age:
                self._stop.call("the joint states are lost")
            return
        if self._is_unguarded():
            self._monitor.stop(time.monotonic(), "the watchdog went silent")
        if step := self._monitor.on_timer(time.monotonic()):
            self._out.publish(self._monitor.review(self._send(step)))
        elif self._monitor.is_silent:
            self._sent = None
        heartbeat = msg.Heartbeat(
            mode=self._monitor.mode.value,
            command=convert.pack(self._sent),
            takeover=self._released,
            contact=convert.pack(self._monitor.contact),
            gave_up=bool(self._monitor.danger),
        )
        self._heartbeats.publish(heartbeat)
        self._beaten = max(self._beaten, time.monotonic())
        self._avert_danger()
        self._out.publish_changes()

    def _is_unguarded(self) -> bool:
        """Whether nothing would hold a real robot if this process died."""
        silence = time.monotonic() - self._guarded
        return not self.settings.simulated and silence > _UNGUARDED + self._limits.max_age

    def _avert_danger(self) -> None:
        if danger := self._monitor.danger:
            self._stop.call(danger)

    def _send(self, step: Step) -> Step:
        """Returns what was really done."""
        if self._has_stalled():  # while it was deciding
            step = replace(step, command=None, drive=None)
        if step.command is not None:
            # The fallback does not answer the proposal's state, which may be a rejected one.
            answers_proposal = step.mode.in_control or self.settings.lockstep
            basis = step.measurement if answers_proposal else self._monitor.measurement
            self._sender.send(step.command, (basis or step.measurement).state, step.drive)
        self._sent = step.command
        return step

    def _on_alive(self, _: Empty) -> None:
        self._guarded = self.arrival()

    def _on_takeover(self, message: msg.Heartbeat) -> None:
        if message.takeover != self._released:  # else it was sent before the reset arrived
            self._takeover, self._sent = message.takeover, None
            self._monitor.watchdog_took_over(time.monotonic(), convert.unpack(message.command))

    def _announce(self, verdict: Verdict) -> None:
        self.get_logger().info(verdict.message)
        self._out.publish_changes()

    async def _arm(self) -> Verdict:
        monitor = self._monitor
        if monitor.mode in (Mode.DISARMED, Mode.POSTURE) and (obstacle := self._obstacle()):
            return Verdict(False, f"cannot arm: {obstacle}")
        if self.settings.simulated:  # its robot is made from the file
            return monitor.arm(self._now())
        if verdict := monitor.answer_at_once(self._now()):
            return verdict
        if obstacle := await self._check():
            return Verdict(False, f"cannot arm: {obstacle}")
        monitor.test_and_arm(self._now())
        await self._waiting.until(lambda: not monitor.is_testing)
        return monitor.verdict

    async def _pose(self, goal: Goal) -> Verdict:
        monitor = self._monitor
        if not isinstance(monitor, LeggedMonitor):
            return Verdict(False, f"cannot {goal}: the robot has a fixed base")
        if verdict := monitor.refuse_posture(goal, self._now()):
            return verdict
        if not monitor.mode.moves and (obstacle := self._obstacle() or await self._check()):
            return Verdict(False, f"cannot {goal}: {obstacle}")
        return monitor.stand(self._now()) if goal == "stand" else monitor.lie(self._now())

    async def _check(self) -> str | None:
        """Why a real robot may not be moved. One that stands was checked before it rose."""
        if self.settings.simulated or self._monitor.mode is Mode.POSTURE:
            return None
        stops, impatient = self._stops, time.monotonic() + _PACING + 20 * self.robot.period
        await self._waiting.until(lambda: self._pace.is_known or time.monotonic() > impatient)
        if obstacle := await self._preflight.failure() or self._pace.overload() or self._obstacle():
            return obstacle
        # The check has taken the loop's time, and what follows needs fresh states.
        checked = time.monotonic()
        await self._waiting.until(lambda: time.monotonic() > checked + 2 * self.robot.period)
        return "stop was requested" if self._stops != stops else None

    def _request_stop(self) -> Verdict:
        self._stops += 1
        return self._monitor.stop(self._now())

    def _obstacle(self) -> str | None:
        if self._ending:
            return "shutting down"
        if self.settings.lockstep:
            return None
        if not self.is_active("watchdog") or self._is_unguarded():
            return "no watchdog runs. A graph that has just started needs some seconds"
        return self._states.problem or self._sender.problem

    def _reset(self) -> Verdict:
        verdict = self._monitor.reset(self._now())
        if verdict.ok:
            self._released = self._takeover
            self._stop.rearm()
        return verdict


def main() -> None:
    run_node(MonitorNode)
