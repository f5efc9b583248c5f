"""A hardware graph into whose processes and topics faults can be injected."""

import itertools
import signal
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray
from nextstate_msgs.srv import LoadModel
from rcl_interfaces.msg import Log
from std_srvs.srv import Trigger

from nextstate.core.errors import InputError
from nextstate.core.ticks import Mode
from nextstate.robot.robot import load_robot
from nextstate.safety.alarm import Verdict
from nextstate_benchmarks.graph.plant_driver import PlantDriver
from nextstate_benchmarks.suites.endurance.plant import FaultyPlant
from nextstate_bringup import arguments, graph
from nextstate_bringup.client import GraphClient
from nextstate_bringup.domains import PrivateDomain
from nextstate_bringup.supervisor import NodeProcess, Supervisor
from nextstate_ros import topics
from nextstate_ros.diagnostics import ERROR

_ANSWER_TIME = 15.0  # s
_QUIETLY = ("--disable-stdout-logs",)  # the logs still go to their files, and to /rosout
_LOG = topics.Topic("/rosout", Log, topics.QUEUED)


class GraphTestbed:
    """Only the plant runs in this process. ``close`` ends everything."""

    def __init__(self, robot_file: Path, model: Path, record: Path, plant: FaultyPlant) -> None:
        given = {"robot": str(robot_file), "model": str(model), "record": str(record)}
        settings = arguments.resolve("hardware", given | {"task": "exercise"})[0]
        self._specs = {_name(spec): spec for stage in graph.stages(settings) for spec in stage}
        self.logged_errors: list[tuple[str, str]] = []
        self.diagnosed_errors: dict[str, str] = {}
        with ExitStack() as resources:
            domain = PrivateDomain()
            resources.callback(domain.close)
            with domain.entered():
                self._client = GraphClient(check=lambda: self._driver.check())
                resources.callback(self._client.close)
                self._driver = PlantDriver(load_robot(robot_file), plant, self._client.node.context)
                resources.callback(self._driver.close)
            self._client.listen(_LOG, self._on_log)
            self._client.listen(topics.DIAGNOSTICS, self._on_diagnostics)
            variables = domain.variables() | {"ROS_LOG_DIR": str(record.with_name("log"))}
            self._supervisor = resources.enter_context(Supervisor(settings, "", variables))
            self._supervisor.start(list(self._specs.values()), _QUIETLY)
            self._resources = resources.pop_all()

    @property
    def in_control(self) -> bool:
        """Whether a live monitor says so."""
        return self._driver.in_control

    @property
    def pids(self) -> dict[str, int]:
        """Of the nodes that are running."""
        return {name: node.process.pid for name, node in self._running().items()}

    def pause(self, seconds: float) -> None:
        """Listen for a while."""
        self._client.pause(seconds)

    def ask_monitor(self, service: str) -> Verdict:
        """Call ``arm``, ``stop`` or ``reset``."""
        return self._call(Trigger, f"monitor/{service}", Trigger.Request())

    def load_model(self, node: str, folder: Path | None) -> Verdict:
        """Ask one node to swap its model."""
        request = LoadModel.Request(folder=str(folder or ""))
        return self._call(LoadModel, f"{node}/load_model", request)

    def kill(self, node: str) -> None:
        """End a node with no warning."""
        if running := self._running().get(node):
            running.wait_or_kill(deadline=0.0)
        if node == "monitor":
            self._driver.mode = Mode.DISARMED

    def start(self, node: str) -> bool:
        """Start a node as it was first started, and say whether it became active."""
        self._supervisor.nodes[:] = self._running().values()
        try:
            self._supervisor.start([self._specs[node]], _QUIETLY)
        except InputError:
            self.kill(node)
        return node in self.pids

    @contextmanager
    def frozen(self, node: str) -> Iterator[None]:
        """Stop a node's process for a while."""
        process = self._running()[node].process
        self._driver.monitor_runs = node != "monitor"
        process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            process.send_signal(signal.SIGCONT)
            self._driver.monitor_runs = True

    @contextmanager
    def echo(self, topic: str, ages: Sequence[int]) -> Iterator[None]:
        """Follow each message on an inner topic with a copy of one so many before it."""
        inner: topics.Topic = getattr(topics, topic.upper())
        node, age = self._client.node, itertools.cycle(ages)
        heard: deque[bytes] = deque(maxlen=10 * (max(ages) + 1))
        publisher = node.create_publisher(inner.type, inner.name, inner.qos)

        def repeat(message: bytes) -> None:
            if message not in heard:  # it hears its own copies too
                heard.appendleft(message)
                publisher.publish(heard[min(next(age), len(heard) - 1)])

        qos = topics.SENSOR
        subscription = node.create_subscription(inner.type, inner.name, repeat, qos, raw=True)
        try:
            self._client.wait_until(lambda: heard, _ANSWER_TIME)
            yield
        finally:
            node.destroy_subscription(subscription)
            node.destroy_publisher(publisher)

    def close(self) -> None:
        """End the graph as Ctrl-C does."""
        self._resources.close()

    def _running(self) -> dict[str, NodeProcess]:
        return {_name(node.spec): node for node in self._supervisor.nodes if not node.ending}

    def _call(self, kind: object, name: str, request: object) -> Verdict:
        try:
            answer = self._client.call(kind, name, request, _ANSWER_TIME)
        except InputError as error:
            return Verdict(False, str(error))
        return Verdict(answer.success, answer.message)

    def _on_log(self, entry: Log) -> None:
        if entry.level >= Log.ERROR:
            self.logged_errors.append((entry.name, entry.msg))

    def _on_diagnostics(self, report: DiagnosticArray) -> None:
        for status in report.status:
            node = status.name.lstrip("/")
            self.diagnosed_errors.pop(node, None)
            if status.level == ERROR:
                self.diagnosed_errors[node] = status.message


def _name(spec: graph.NodeSpec) -> str:
    return spec.executable.removesuffix("_node")
