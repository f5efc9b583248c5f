"""The watchdog node: runs the fallback while the monitor is silent."""

import secrets
import time

from nextstate_msgs import msg
from sensor_msgs.msg import JointState
from std_msgs.msg import Empty, String

from nextstate.core.ticks import Mode
from nextstate.safety.fallback.shutdown import Braking
from nextstate.safety.watchdog import Watchdog
from nextstate_monitor.sender import CommandSender
from nextstate_monitor.stop_action import StopCaller
from nextstate_ros import convert, topics, wire
from nextstate_ros.diagnostics import ERROR, Health
from nextstate_ros.hardware import check_for_hardware
from nextstate_ros.node import StackNode
from nextstate_ros.process import run_node
from nextstate_ros.states import StateReader

_OVERSLEPT = 4  # periods between two calls of the timer
_SIGN_OF_LIFE = 0.04  # s between two
_LINGER_AGES = 3  # input ages: long enough to notice a monitor that died just before a shutdown


class WatchdogNode(StackNode):
    """In lockstep it has nothing to do, since time stands still while the monitor is silent."""

    name = "watchdog"
    urgent = True
    precedence = 1  # a node that spins on the same CPU must not keep it from acting

    def load(self) -> None:
        if not self.settings.simulated:
            check_for_hardware(self.robot)
        self._stop = StopCaller(self)

    def connect(self) -> None:
        self._watchdog = Watchdog(self.robot)
        self._takeover = 0
        self._braking = Braking(self.robot)
        if self.settings.lockstep:
            return
        self._states = StateReader(self)
        self._sender = CommandSender(self)
        self._takeovers = self.publisher(topics.TAKEOVER)
        self._alarms = self.publisher(topics.ALARM)
        self.subscribe(topics.HEARTBEAT, self.meter.around(self._on_heartbeat), wakes=False)
        self.subscribe(wire.state_topic(self.robot), self._on_state, wakes=False)
        self._ticked, self._excused = time.monotonic(), False
        self.every(self.robot.period, self._on_timer)
        if not self.settings.simulated:  # discovery may take 20 s to notice a killed process
            alive = self.publisher(topics.ALIVE)
            self.every(_SIGN_OF_LIFE, lambda: alive.publish(Empty()))

    def wind_down(self) -> None:
        self._stop.rearm()  # an earlier stop may have been undone since

    def may_end(self, waited: float) -> bool:
        if self.settings.simulated:
            return True
        if not self._braking.is_over(self._watchdog.measurement, waited):
            return False
        if self._watchdog.active:
            self._stop.call("shutting down")
        linger = _LINGER_AGES * self.robot.spec.safety.max_input_age
        return waited > linger and not self._stop.is_unfinished

    def disconnect(self) -> None:
        if self._watchdog.active:
            self._sender.leave()

    def health(self) -> Health:
        if failure := self._stop.failure:
            return Health(ERROR, f"the monitor went silent; {failure}")
        if self._watchdog.active:
            return Health(ERROR, "holding the robot, since the monitor went silent")
        return Health()

    def _on_state(self, message: JointState) -> None:
        if measurement := self._states.read(message):
            self._watchdog.on_measurement(measurement, self.arrival())

    def _on_heartbeat(self, message: msg.Heartbeat) -> None:
        if self._watchdog.active and message.takeover == self._takeover:
            self._watchdog.reset()
        command, contact = convert.unpack(message.command), convert.unpack(message.contact)
        mode, now = Mode(message.mode), self.arrival()
        self._watchdog.on_heartbeat(mode, command, now, contact, message.gave_up)

    def _on_timer(self) -> None:
        now, watchdog = time.monotonic(), self._watchdog
        overslept = now - self._ticked > _OVERSLEPT * self.robot.period
        self._ticked, self._excused = now, overslept and not (self._excused or watchdog.active)
        if self._excused:  # the heartbeats that it slept through may still be on their way in
            return
        was_active = watchdog.active
        command = watchdog.on_timer(now)
        if command is not None and watchdog.measurement is not None:
            self._sender.send(command, watchdog.measurement.state, watchdog.drive(command))
        if watchdog.active and not was_active:
            self._takeover = 1 + secrets.randbelow(2**32 - 1)
            self.get_logger().error("the monitor went silent: running the fallback")
            self._alarms.publish(String(data="fallback: the monitor went silent"))
        if watchdog.active:
            mode, sent = Mode.FALLBACK.value, convert.pack(command)
            self._takeovers.publish(msg.Heartbeat(mode=mode, command=sent, takeover=self._takeover))
        if watchdog.danger:
            self._stop.call(watchdog.danger)
        elif not watchdog.active:
            self._stop.rearm()


def main() -> None:
    run_node(WatchdogNode)
