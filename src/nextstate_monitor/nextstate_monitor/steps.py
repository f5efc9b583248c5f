"""Telling the rest of the graph what the monitor did."""

from nextstate_msgs import msg
from std_msgs.msg import String

from nextstate.core.ticks import Mode, Outcome, Step
from nextstate.robot.description.urdf_repair import WORLD
from nextstate.safety.monitor import Monitor
from nextstate_ros import convert, scene_wire, topics
from nextstate_ros.node import StackNode


class StepPublisher:
    """Publishes Steps, the external wrench, changes of mode, and alarms."""

    def __init__(self, node: StackNode, monitor: Monitor) -> None:
        self._log = node.get_logger()
        self._warn = node.warn
        self._monitor = monitor
        self._steps = node.publisher(topics.STEP)
        self._modes = node.publisher(topics.MODE)
        self._alarms = node.publisher(topics.ALARM)
        wrenches = (topics.EXTERNAL_WRENCH, topics.WRENCH_DEVIATION) if monitor.force else ()
        self._wrenches = [node.publisher(topic) for topic in wrenches]
        self._mode: Mode | None = None
        self._reason = ""
        self._episode = 0

    def publish(self, step: Step, tick: msg.Tick | None = None) -> None:
        """``tick`` is the proposal's. Without one, the Step belongs to the last episode seen."""
        if tick is None:
            tick = convert.tick_message(step.measurement, step.reference)
            tick.episode = self._episode
        self._episode = tick.episode
        # Said here, since a policy node that has died cannot say it.
        if tick.episode and not tick.outcome and not step.mode.in_control:
            tick.outcome = Outcome.INTERRUPTED.value
        self._steps.publish(convert.step_message(step, tick))
        if external := step.external:
            parts, stamp = (external.wrench, external.deviation), step.measurement.stamp
            for publisher, values in zip(self._wrenches, parts, strict=True):
                if publisher.get_subscription_count():
                    publisher.publish(scene_wire.wrench_message(WORLD, stamp, values))

    def publish_changes(self) -> None:
        """Whatever has happened to the monitor since the last call."""
        monitor = self._monitor
        is_new = monitor.mode is not self._mode
        if is_new:
            self._modes.publish(String(data=monitor.mode.value))
        if is_new or (monitor.mode is Mode.POSTURE and monitor.reason != self._reason):
            self._mode, self._reason = monitor.mode, monitor.reason
            self._log.info(monitor.mode.value + (f": {monitor.reason}" if monitor.reason else ""))
        for alarm in monitor.take_alarms():
            text = f"{alarm.kind}: {alarm.message}"
            self._alarms.publish(String(data=text))
            self._warn(f"alarm: {text}")
