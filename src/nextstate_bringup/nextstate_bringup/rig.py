"""The core's ``Rig`` over ROS: on a graph that it starts, or on one that is running."""

import re
import secrets
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
from nextstate_msgs.srv import LoadModel, RunEpisode
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from std_msgs.msg import String

from nextstate.control.model_files import load_model
from nextstate.core.errors import InputError
from nextstate.core.files import refuse_existing
from nextstate.core.ticks import EpisodePlan, Mode, Outcome
from nextstate.logs.reading import read_log
from nextstate.robot.robot import Robot, load_robot
from nextstate.runtime.rig import Episode
from nextstate_bringup import arguments, graph
from nextstate_bringup.client import GraphClient
from nextstate_bringup.domains import PrivateDomain
from nextstate_bringup.finding import find_graph
from nextstate_bringup.supervisor import Supervisor
from nextstate_ros import convert, topics
from nextstate_ros.claim import LEASE
from nextstate_ros.parameters import adapt_mode

_LONGEST_STANDSTILL = 120.0  # s without a recorded tick
_POLL = 0.1  # s
_CANCELLING = 0.5  # s
MODEL_USERS = ("sysid", "monitor", "inverse_dynamics")
QUIETLY = ("--log-level", "error", "--disable-external-lib-logs")


class GraphRig:
    """Runs episodes through the graph's services. It never arms or resets a real robot."""

    transport = "ros"

    def __init__(
        self, robot: Robot, client: GraphClient, resources: ExitStack, adapting: bool = False
    ) -> None:
        """With ``adapting``, a graph that applies no corrections is refused, and left as it is."""
        self._robot = robot
        self._client = client
        self._mode = Mode.DISARMED
        self._peaks: dict[int, int] = {}
        self.pids: list[int] = []  # of the nodes that this rig started
        client.listen(topics.MODE, self._on_mode)
        self.resettable = find_graph(client, robot).simulated
        if adapting:
            arguments.require_adaptation(adapt_mode(self._parameter("policy", "adapt")))
        model = self._parameter("inverse_dynamics", "model") if adapting else ""
        self.start_model = Path(model) if model else None
        self._hold()
        self._resources = resources.pop_all()

    @property
    def peak_memory_bytes(self) -> int:
        """The sum of each started process's peak resident memory; shared pages count in each."""
        self._note_memory()
        return sum(self._peaks.values())

    def load_model(self, folder: Path | None) -> None:
        """Swap a model in, or with None go back to the description alone."""
        if folder is not None:
            load_model(folder, self._robot)  # refused here, it has reached none of the nodes
        request = LoadModel.Request(folder="" if folder is None else str(folder.resolve()))
        for node in MODEL_USERS:
            _accepted(node, self._client.call(LoadModel, f"{node}/load_model", request))

    def run_episode(self, plan: EpisodePlan, bag: Path) -> Episode:
        """Run the task once, recording it to a new bag."""
        refuse_existing(bag)
        if not self.resettable:
            self._wait_until_armed()
        episode = 1 + secrets.randbelow(2**32 - 1)
        request = RunEpisode.Request(
            id=episode, plan=convert.plan_text(plan), bag=str(bag.resolve())
        )
        self._ask("recorder", request)
        try:
            self._ask("policy", request)
            if self.resettable:
                self._ask("sim_bridge", request)
            outcome = self._follow(request)
        except BaseException:  # Ctrl-C above all: the robot must not move on until the lease ends
            self._cancel(episode)
            raise
        obstruction = self._ask("policy", request).message if outcome is Outcome.BLOCKED else ""
        return Episode(read_log(bag, self._robot), outcome, obstruction)

    def close(self) -> None:
        """End the graph if this rig started it. Otherwise leave it holding the robot."""
        self._note_memory()
        self.pids = []
        self._resources.close()

    def _on_mode(self, message: String) -> None:
        self._mode = Mode(message.data)

    def _parameter(self, node: str, name: str) -> Any:
        request = GetParameters.Request(names=[name])
        (value,) = self._client.call(GetParameters, f"{node}/get_parameters", request).values
        return parameter_value_to_python(value)

    def _hold(self) -> None:
        """Keep the robot still until the first episode. A dead client's claim has to run out."""
        request = RunEpisode.Request(id=0, plan=convert.plan_text(EpisodePlan()))
        deadline = time.monotonic() + 2 * LEASE
        while not (answer := self._client.call(RunEpisode, "policy/episode", request)).success:
            if time.monotonic() > deadline:
                raise InputError(answer.message)
            self._client.pause(_POLL)
        if self.resettable:  # discovered now, it cannot use up an episode's lease later
            self._ask("sim_bridge", request)

    def _wait_until_armed(self) -> None:
        self._client.pause(_POLL)  # the mode may have changed since this last listened
        said = None
        while not (self._mode.in_control and self._monitor_is_alive()):
            if self._mode is not said:
                said = self._mode
                print(self._instructions(), file=sys.stderr, flush=True)
            self._client.pause(_POLL)

    def _monitor_is_alive(self) -> bool:
        return bool(self._client.node.count_publishers(topics.MODE.name))

    def _instructions(self) -> str:
        if self._mode.in_control:
            return "Waiting: the monitor is not running."
        services = ["reset", "arm"] if self._mode is Mode.FALLBACK else ["arm"]
        names = (self._client.node.resolve_service_name(f"monitor/{name}") for name in services)
        calls = "".join(f"\n  ros2 service call {name} std_srvs/srv/Trigger" for name in names)
        return f"Waiting for a person to arm the monitor, whose mode is {self._mode.value}:{calls}"

    def _ask(self, node: str, request: RunEpisode.Request) -> RunEpisode.Response:
        return _accepted(node, self._client.call(RunEpisode, f"{node}/episode", request))

    def _cancel(self, episode: int) -> None:
        with suppress(Exception):  # the graph may be what failed, and that error is the one to show
            request = RunEpisode.Request(id=episode, plan="")
            self._client.call(RunEpisode, "policy/episode", request, seconds=_CANCELLING)

    def _follow(self, request: RunEpisode.Request) -> Outcome:
        """Wait for the bag to close, while showing the policy node that its client is alive."""
        ticks, moved = 0, time.monotonic()
        while not (progress := self._ask("recorder", request)).outcome:
            if progress.ticks != ticks:
                ticks, moved = progress.ticks, time.monotonic()
            elif time.monotonic() - moved > _LONGEST_STANDSTILL:
                raise InputError(f"the graph stands still at tick {ticks}. Has a node ended?")
            with suppress(InputError):  # if the policy node has died, the monitor ends the episode
                self._client.call(RunEpisode, "policy/episode", request, seconds=_POLL)
            self._client.pause(_POLL)
        if not progress.ticks:
            raise InputError("the graph recorded no tick of the episode. Has a node ended?")
        return Outcome(progress.outcome)

    def _note_memory(self) -> None:
        for pid in self.pids:
            with suppress(OSError, psutil.Error):
                peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
                size = 1024 * int(peak[1]) if peak else psutil.Process(pid).memory_info().rss
                self._peaks[pid] = max(size, self._peaks.get(pid, 0))


def start_simulated_rig(robot_file: Path, gap_file: Path, engine: str) -> GraphRig:
    """Start a lockstep graph that nothing else can hear, whatever the environment says."""
    given = {"robot": str(robot_file), "gap": str(gap_file), "engine": engine, "lockstep": "true"}
    settings = replace(arguments.resolve("sim", given)[0], paused=True, alarms="")
    with ExitStack() as resources:
        domain = PrivateDomain()
        resources.callback(domain.close)
        supervisor = resources.enter_context(Supervisor(settings, "", domain.variables()))
        # With nothing to disturb, the stages can start together.
        supervisor.start([node for stage in graph.stages(settings) for node in stage], QUIETLY)

        def check() -> None:
            if endings := supervisor.endings():
                raise InputError(f"the simulation cannot go on: {endings[0]}")

        with domain.entered():
            client = GraphClient(check=check)
        resources.callback(client.close)
        rig = GraphRig(load_robot(settings.robot), client, resources)
    rig.pids = [node.process.pid for node in supervisor.nodes]
    return rig


def attach_rig(robot: Robot, namespace: str, adapting: bool = False) -> GraphRig:
    """Attach to the graph that runs in the environment's domain."""
    with ExitStack() as resources:
        client = GraphClient(arguments.check_namespace(namespace))
        resources.callback(client.close)
        return GraphRig(robot, client, resources, adapting)


def _accepted(node: str, answer: Any) -> Any:
    if not answer.success:
        raise InputError(f"{node}: {answer.message}")
    return answer
