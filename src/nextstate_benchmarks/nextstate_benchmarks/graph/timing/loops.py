"""The graph and the empty ring around the same timed robot, each in a domain of its own."""

import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from nextstate_msgs.srv import LoadModel
from std_srvs.srv import Trigger

from nextstate.core.errors import InputError
from nextstate.logs.reading import read_log
from nextstate.robot.robot import load_robot
from nextstate_benchmarks.graph.timing.relay import STAGES
from nextstate_benchmarks.suites.latency.timings import RoundTrips
from nextstate_bringup import arguments, graph
from nextstate_bringup.client import GraphClient
from nextstate_bringup.domains import PrivateDomain
from nextstate_bringup.graph import NodeSpec
from nextstate_bringup.rig import MODEL_USERS, QUIETLY
from nextstate_bringup.supervisor import Supervisor
from nextstate_ros.settings import Settings
from nextstate_ros.supervision import COLLECT_SIGNAL

_ROBOT = NodeSpec(
    "nextstate_benchmarks", "graph.timing.robot", ("gap", "record", "paused", "priority")
)
_RELAY = NodeSpec("nextstate_benchmarks", "graph.timing.relay", ("priority",))
_ARMING_TIME = 30.0  # s
_POLL = 0.2  # s


class _TimedLoop:
    """Whatever answers the robot runs from creation until ``finish`` or ``close``."""

    def __init__(
        self, robot_file: Path, gap_file: Path, resources: ExitStack, paused: bool
    ) -> None:
        self._folder = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        self._domain = resources.enter_context(closing(PrivateDomain()))
        times = str(self._folder / "times.npz")
        settings = Settings(str(robot_file), gap=str(gap_file), record=times, paused=paused)
        self._body = resources.enter_context(Supervisor(settings, "", self._domain.variables()))
        self._body.start([_ROBOT], QUIETLY)
        self._stack = self._body
        self._resources = resources

    def finish(self) -> RoundTrips:
        """End the processes, and match each command with its state."""
        self._check()
        self._body.close()
        self._stack.close()
        with np.load(self._folder / "times.npz") as times:
            (published, marks), received = times["sent"].T, times["received"]
            is_real_time = bool(times["is_real_time"])
        arrivals = {mark: at for at, mark in reversed(received.tolist())}
        answered = [arrivals.get(mark, np.inf) for mark in self._answers(marks.tolist())]
        return RoundTrips(published, np.array(answered) - published, is_real_time)

    def close(self) -> None:
        """End the processes, and remove what they wrote."""
        self._resources.close()

    def _answers(self, states: list[float]) -> list[float]:
        """The sum of the command that answered each state, which is given by its own sum."""
        return states

    def _check(self) -> None:
        if endings := self._body.endings() + self._stack.endings():
            raise InputError(f"the benchmark cannot go on: {endings[0]}")


class TimedRing(_TimedLoop):
    """Three relays in place of the policy, inverse dynamics and monitor nodes."""

    def __init__(self, robot_file: Path, gap_file: Path, has_executor: bool) -> None:
        with ExitStack() as resources:
            super().__init__(robot_file, gap_file, resources, paused=True)  # no torques come
            for stage in STAGES:
                own = ["-r", f"__node:={stage}", "-p", f"executor:={str(has_executor).lower()}"]
                self._body.launch(_RELAY, [*own, *QUIETLY])
            self._body.start([])
            self._resources = resources.pop_all()


class TimedGraph(_TimedLoop):
    """What ``up hardware`` starts, with a model and a recording."""

    def __init__(self, robot_file: Path, gap_file: Path, model: Path, layout: str) -> None:
        self._robot = load_robot(robot_file)
        with ExitStack() as resources:
            super().__init__(robot_file, gap_file, resources, paused=False)
            self._bag = self._folder / "bag"
            given = {"robot": robot_file, "model": model, "record": self._bag, "layout": layout}
            given["task"] = "exercise"
            settings, _ = arguments.resolve("hardware", {k: str(v) for k, v in given.items()})
            self._stack = Supervisor(settings, "", self._domain.variables())
            resources.enter_context(self._stack)
            # With nothing to disturb, the stages can start together.
            self._stack.start([node for stage in graph.stages(settings) for node in stage], QUIETLY)
            with self._domain.entered():
                self._client = resources.enter_context(closing(GraphClient(check=self._check)))
            self._resources = resources.pop_all()

    def arm(self) -> None:
        """Start the task, also after a fallback. If it runs, this changes nothing."""
        deadline = time.monotonic() + _ARMING_TIME
        while not (answer := self._client.call(Trigger, "monitor/arm", Trigger.Request())).success:
            if time.monotonic() > deadline:
                raise InputError(f"this machine cannot keep the rate: {answer.message}")
            self._client.call(Trigger, "monitor/reset", Trigger.Request())
            self._client.pause(_POLL)

    def load_model(self, folder: Path) -> None:
        """Swap a model in, as ``collect`` does."""
        request = LoadModel.Request(folder=str(folder.resolve()))
        for node in MODEL_USERS:
            if not (answer := self._client.call(LoadModel, f"{node}/load_model", request)).success:
                raise InputError(f"{node}: {answer.message}")

    def collect_garbage(self) -> None:
        """Have every node run a full collection now."""
        for node in self._stack.nodes:
            node.process.send_signal(COLLECT_SIGNAL)

    def _answers(self, states: list[float]) -> list[float]:
        """The bag says which command answered which state. A fallback's is no answer."""
        log = read_log(self._bag, self._robot)
        if log.command is None or log.in_control is None:
            return [np.nan] * len(states)
        pairs = (rows[log.in_control].tolist() for rows in (log.position, log.command))
        answers = {sum(state): sum(command) for state, command in zip(*pairs, strict=True)}
        return [answers.get(state, np.nan) for state in states]
