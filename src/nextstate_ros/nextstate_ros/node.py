"""The lifecycle node that all of the stack's nodes build on."""

import inspect
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.callback_groups import CallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher
from rclpy.subscription import Subscription
from rclpy.timer import Timer

from nextstate.core.errors import InputError
from nextstate.robot.robot import load_robot
from nextstate_ros import topics
from nextstate_ros.diagnostics import OK, WARN, Health, Meter, status_message
from nextstate_ros.discovery import time_to_find_strangers
from nextstate_ros.handoff import Handoff, HandoffPublisher, Inbox
from nextstate_ros.parameters import declare
from nextstate_ros.priority import Priority
from nextstate_ros.repeats import without_repeats
from nextstate_ros.topics import Topic

_LONGEST_SILENCE = 1.0  # s without input before diagnostics warn
_THROTTLE = 5.0  # s between repeats of a warning


class StackNode(LifecycleNode):
    """Loads when configured. Its topics, services and timers exist only while it is active."""

    name: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]] = ()
    urgent: ClassVar[bool] = False  # whether the robot waits for this node
    precedence: ClassVar[int] = 0  # added to its real-time priority
    speaks_for_graph: ClassVar[bool] = False  # it gives the warnings that all nodes would

    def __init__(self) -> None:
        # Nothing here reads ROS time, and hearing a fast /clock would cost a good part of a core.
        super().__init__(self.name, parameter_overrides=[Parameter("use_sim_time", value=False)])
        own = (*self.parameters, "priority") if self.urgent else self.parameters
        self.settings = declare(self, ("robot", "simulated", "lockstep", *own))
        self.failure: Exception | None = None
        self.finalized = False
        self.priority = Priority()
        self.meter = Meter()
        self.handoff: Handoff | None = None  # if it shares its process
        self.sources: list[Subscription | Inbox] = []  # in the order in which they are taken
        self.quiet: list[Subscription | Timer] = []  # those that do not wake the node
        self._received = 0  # ns on the wall clock, or 0 if the middleware does not say
        self._born = time.monotonic()
        self._steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._undo: list[Callable[[], object]] = []
        self._loaded = False
        self._warned: dict[str, float] = {}

    @property
    def connected(self) -> bool:
        """Whether the node is active."""
        return bool(self._undo)

    def load(self) -> None:
        """Read files and warm up."""

    def connect(self) -> None:
        """Start from a fresh history, and create topics, services and timers."""
        raise NotImplementedError

    def caught_up(self) -> None:
        """Every message that was waiting has been taken."""

    def wind_down(self) -> None:
        """Start what must be done before going quiet. May be called more than once."""

    def may_end(self, waited: float) -> bool:
        """Whether the process can end, some seconds after ``wind_down``. It spins until then."""
        return True

    def disconnect(self) -> None:
        """The last use of the topics."""

    def unload(self) -> None:
        """Release what ``load`` took."""

    def health(self) -> Health:
        """What this node adds to its diagnostics."""
        return Health()

    def expects_input(self) -> bool:
        """Whether silence deserves a warning."""
        return not self.settings.lockstep

    def publisher(self, topic: Topic) -> Publisher:
        """A publisher that lasts until the node is deactivated."""
        # Default event callbacks would add an entity to every wait of the executor.
        events = PublisherEventCallbacks(use_default_callbacks=False)
        qos = topic.qos_in(self.settings.lockstep)
        publisher = self.create_publisher(topic.type, topic.name, qos, event_callbacks=events)
        self._undo.append(partial(self.destroy_publisher, publisher))
        if self.handoff and topic in topics.OF_A_TICK:
            return HandoffPublisher(self.handoff.inboxes[topic.name], publisher)
        return publisher

    def subscribe(
        self, topic: Topic, callback: Callable[[Any], None], wakes: bool = True
    ) -> Callable[[], None]:
        """Of messages that wait at the same time, those subscribed to first are taken first.

        Waking costs more than most callbacks. In real time a message that need not wake the node
        waits until something else does. Calling the result ends the subscription early.
        """
        if self.handoff and topic in topics.OF_A_TICK:
            inboxes = self.handoff.inboxes[topic.name]
            return self._open_inbox(inboxes, Inbox(callback, topic.qos.depth))
        if topic in topics.OF_A_TICK and not self.settings.lockstep:
            callback = without_repeats(callback)

        def deliver(message: Any, info: dict[str, Any]) -> None:
            self._received = info["received_timestamp"]
            callback(message)

        events = SubscriptionEventCallbacks(use_default_callbacks=False)
        qos = topic.qos_in(self.settings.lockstep)
        subscription = self.create_subscription(
            topic.type, topic.name, deliver, qos, event_callbacks=events, raw=topic.raw
        )
        self.sources.append(subscription)
        if not (wakes or self.settings.lockstep):
            self.quiet.append(subscription)

        def cancel() -> None:
            _discard(subscription, self.quiet, self.sources)
            self.destroy_subscription(subscription)  # which does nothing the second time

        self._undo.append(cancel)
        return cancel

    def received(self) -> float:
        """When the message that is being handled came in, on the wall clock."""
        return 1e-9 * self._received or time.time()

    def arrival(self) -> float:
        """When the message that is being handled came in, on the steady clock."""
        waited = time.time() - 1e-9 * self._received if self._received else 0.0
        # Bounded, since the wall clock may have been set in between.
        return time.monotonic() - min(max(waited, 0.0), 2 * self.robot.period)

    def serve(
        self, kind: Any, name: str, callback: Callable[..., Any], group: CallbackGroup | None = None
    ) -> None:
        """Offer a service under this node's name."""
        service = self.create_service(kind, f"{self.name}/{name}", callback, callback_group=group)
        self._undo.append(partial(self.destroy_service, service))

    def every(self, period: float, callback: Callable[[], None], wakes: bool = True) -> None:
        """A timer on the steady clock, which neither ``/clock`` nor a clock jump can stop.

        One that does not wake the node runs just after its main callback, where it delays no tick.
        """
        timer = self.create_timer(period, callback, clock=self._steady)
        self._undo.append(partial(self.destroy_timer, timer))
        if not wakes:
            self.quiet.append(timer)
            self._undo.append(partial(self.quiet.remove, timer))

    def warn(self, message: str) -> None:
        """Log a warning, but not on every tick."""
        now = time.monotonic()
        self._warned = {text: at for text, at in self._warned.items() if now - at < _THROTTLE}
        if message not in self._warned:
            self._warned[message] = now
            self.get_logger().warning(message)

    def publishers_of(self, topic: str) -> list[str]:
        """The full names of the nodes that publish a topic."""
        found = self.get_publishers_info_by_topic(self.resolve_topic_name(topic))
        return [f"{each.node_namespace.rstrip('/')}/{each.node_name}" for each in found]

    def is_active(self, peer: str) -> bool:
        """Whether another node of this graph has finished starting."""
        return self.resolve_topic_name(peer) in self.publishers_of(topics.DIAGNOSTICS.name)

    def discovered_publishers_of(self, topic: str) -> list[str]:
        """Like ``publishers_of``, but first gives discovery the time that it needs."""
        time.sleep(max(self._born + time_to_find_strangers() - time.monotonic(), 0.0))
        for _ in range(10):  # on a busy machine each of these takes longer, as discovery does
            time.sleep(0.02)
        return self.publishers_of(topic)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._load)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._connect)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._disconnect)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._unload)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.finalized = True
        self._attempt(self._disconnect)
        return self._attempt(self._unload)

    def _open_inbox(self, inboxes: list[Inbox], inbox: Inbox) -> Callable[[], None]:
        inboxes.append(inbox)
        self.sources.append(inbox)
        self._undo.append(cancel := partial(_discard, inbox, inboxes, self.sources))
        return cancel

    def _attempt(self, transition: Callable[[], None]) -> TransitionCallbackReturn:
        """Say why a transition failed, since rclpy swallows the exception."""
        try:
            transition()
        except Exception as error:
            self.failure = error
            self.get_logger().error(explain(error))
            self._destroy_entities()
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _load(self) -> None:
        self.robot = (self.handoff.load_robot if self.handoff else load_robot)(self.settings.robot)
        if self.settings.lockstep and not self.settings.simulated:
            raise InputError("parameter lockstep: got true. Accepted without simulated: false")
        self.load()
        self._loaded = True
        # rclpy's logger looks its caller up like this. The first time indexes every imported
        # module, which would hold up the loop, or the watchdog's fallback, for many ticks.
        inspect.getmodule(inspect.currentframe())

    def _unload(self) -> None:
        if self._loaded:
            self._loaded = False
            self.unload()

    def _connect(self) -> None:
        self.meter = Meter()
        self.connect()
        self._diagnostics = self.publisher(topics.DIAGNOSTICS)  # last: peers take it for "ready"
        self.every(1.0, self._report, wakes=not self.urgent)

    def _disconnect(self) -> None:
        if self.connected:
            self.wind_down()
            self.disconnect()
            self._destroy_entities()

    def _destroy_entities(self) -> None:
        while self._undo:
            self._undo.pop()()

    def _report(self) -> None:
        if self.priority.drop_if_greedy():
            self.warn(
                "gave up real-time priority: the robot file's rate is too high for this machine"
            )
        health = self.health()
        if self.urgent:
            health.values["real_time"] = str(self.priority.is_real_time).lower()
        if health.level == OK and self.expects_input() and self.meter.input_age > _LONGEST_SILENCE:
            health = Health(WARN, "no input", health.values)
        name = self.get_fully_qualified_name()
        report = DiagnosticArray(
            status=[status_message(name, self.robot.spec.name, health, self.meter)]
        )
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(report)


def _discard(entity: object, *lists: list[Any]) -> None:
    for each in lists:
        if entity in each:
            each.remove(entity)


def explain(error: Exception) -> str:
    """Bad input as its message alone, and a bug with its traceback."""
    if isinstance(error, InputError | OSError):
        return str(error)
    return "".join(traceback.format_exception(error))
