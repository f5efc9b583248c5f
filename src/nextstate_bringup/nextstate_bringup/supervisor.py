"""Starts and ends the graph's processes where ``launch`` is not installed."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Self

from nextstate.core.errors import InputError
from nextstate_bringup import arguments, graph, plan
from nextstate_bringup.graph import NodeSpec
from nextstate_ros.settings import Settings
from nextstate_ros.supervision import READY_LINE

_START_TIME = 180.0  # s
_END_TIME = 6.0  # s, after which a node is killed
_POLL = 0.05  # s


class NodeProcess:
    """One running node."""

    def __init__(self, spec: NodeSpec, ros_arguments: list[str], env: Mapping[str, str]) -> None:
        self.spec = spec
        self.ready = threading.Event()
        # In a session of its own it misses the terminal's Ctrl-C, and can be ended in order.
        self.process = subprocess.Popen(
            [sys.executable, *_program(spec), "--ros-args", *ros_arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env=env,
            start_new_session=True,
            text=True,
            errors="replace",
        )
        threading.Thread(target=self._read_output, daemon=True).start()

    @property
    def ending(self) -> str | None:
        """How it ended, or None while it runs."""
        status = self.process.poll()
        return None if status is None else graph.ending(self.spec, status)

    def ask_to_end(self) -> None:
        """A stopped process gets the signal only once it continues."""
        self.process.terminate()
        self.process.send_signal(signal.SIGCONT)

    def wait_or_kill(self, deadline: float) -> None:
        """Return only once the process is gone."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(max(deadline - time.monotonic(), 0.0))
        self.process.kill()
        self.process.wait()

    def _read_output(self) -> None:
        """Libraries' chatter goes to stderr, which leaves stdout to results."""
        assert self.process.stdout is not None
        with self.process.stdout as lines:
            for line in lines:
                if READY_LINE in line:
                    self.ready.set()
                elif line.strip():
                    with suppress(OSError, ValueError):
                        sys.stderr.write(line)


class Supervisor:
    """The processes of one graph. A failed start ends them all; a later death ends no other."""

    def __init__(self, settings: Settings, namespace: str, env: Mapping[str, str]) -> None:
        self._settings = settings
        self._namespace = namespace
        self._env = {**env, **graph.node_variables()}
        self.nodes: list[NodeProcess] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def launch(self, spec: NodeSpec, extra: Sequence[str] = ()) -> None:
        """Start a node, with further ROS arguments."""
        ros_arguments = [*spec.ros_arguments(self._settings, self._namespace), *extra]
        self.nodes.append(NodeProcess(spec, ros_arguments, self._env))

    def start(self, specs: Sequence[NodeSpec], extra: Sequence[str] = ()) -> None:
        """Launch some nodes, and wait until all that have been launched are active."""
        for spec in specs:
            self.launch(spec, extra)
        deadline = time.monotonic() + _START_TIME
        while starting := [node for node in self.nodes if not node.ready.is_set()]:
            for node in self.nodes:
                if node.ending:
                    raise InputError(graph.failed_start(node.spec, node.process.returncode))
            if time.monotonic() > deadline:
                raise InputError(f"{starting[0].spec.executable} took over {_START_TIME:g} s")
            time.sleep(_POLL)

    def endings(self) -> list[str]:
        """A sentence for each node that is no longer running."""
        return [ending for node in self.nodes if (ending := node.ending)]

    def close(self) -> None:
        """End the senders of commands first, so that the recorder gets their last Steps."""
        with _uninterrupted():
            for senders in (True, False):
                group = [node for node in self.nodes if node.spec.sends_commands == senders]
                for node in group:
                    node.ask_to_end()
                deadline = time.monotonic() + _END_TIME
                for node in group:
                    node.wait_or_kill(deadline)


def up(target: str, words: Sequence[str]) -> None:
    """Run a graph until Ctrl-C."""
    settings, namespace = arguments.resolve(target, plan.split(words))
    # A shell's background job starts with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Supervisor(settings, namespace, os.environ) as supervisor:
        for stage in graph.stages(settings):
            supervisor.start(stage)
        _say(graph.greeting(settings, namespace))
        _report_deaths(supervisor)


def _report_deaths(supervisor: Supervisor) -> None:
    said: list[str] = []
    while len(said) < len(supervisor.nodes):
        time.sleep(5 * _POLL)
        for ending in supervisor.endings():
            if ending not in said:
                said.append(ending)
                _say(f"warning: {ending}. The other nodes keep running.")
    raise InputError("every node has ended")


def _say(message: str) -> None:
    with suppress(OSError):  # a closed terminal is no reason to let go of the robot
        print(message, file=sys.stderr, flush=True)


def _program(spec: NodeSpec) -> list[str]:
    """A dotted name is a module, for the benchmark's nodes, which are not installed as programs."""
    if "." in spec.executable:
        return ["-P", "-m", f"{spec.package}.{spec.executable}"]
    return [spec.path()]


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """A second Ctrl-C must not cut a stop action or a bag short."""

    def ignore(number: int, frame: FrameType | None) -> None:
        _say("still shutting down")

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    can_handle = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, ignore) for number in numbers if can_handle}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
