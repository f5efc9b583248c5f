"""Tracking and node failures at the full rate: ``up hardware robot:=iiwa`` on the stand-in.

    ./run exec python benchmarks/stand_in_targets.py [tracking] [stop] [kill] [collect] [OPTIONS]

``tracking`` arms the stack with no model, and compares the stand-in's true positions with
``reference`` from 5 s after arming. ``stop`` and ``kill`` send SIGSTOP and SIGKILL to each node
while the arm moves. ``collect`` runs one round, and then swaps its model in and out.
Run it on a quiet machine. The exit status is 1 if a target is missed.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import psutil
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from nextstate.robot.robot import load_robot
from nextstate_bringup.client import GraphClient
from nextstate_bringup.domains import PrivateDomain
from nextstate_bringup.rig import attach_rig
from nextstate_ros import topics
from nextstate_ros.convert import seconds_of

RUNS = ("tracking", "stop", "kill", "collect")
NODES = ("sysid", "recorder", "watchdog", "policy", "inverse_dynamics", "monitor")
IN_CONTROL = ("running", "caution")
SETTLE, MOST_RMS = 5.0, 0.05  # s, rad
AT_REST, REST_TIME, MOST_TRAVEL = 0.05, 3.0, 0.3  # rad/s, s, rad
MOVING = 0.75  # rad/s of the fastest joint, before a signal is sent


class Trial:
    """A running graph and its stand-in."""

    def __init__(self, client: GraphClient, up: psutil.Popen) -> None:
        self._client, self._up = client, up
        self.mode, self.alarms, self.reports = "", [], {}
        client.listen(topics.MODE, lambda message: setattr(self, "mode", message.data))
        client.listen(topics.ALARM, lambda message: self.alarms.append(message.data))
        client.listen(topics.DIAGNOSTICS, self._on_report)
        # Read between measurements, so that watching takes little from the two cores.
        self._raw: dict[str, list[bytes]] = {"truth": [], "reference": []}
        self._queues = [
            client.node.create_subscription(
                JointState, name, kept.append, QoSProfile(depth=4000), raw=True
            )
            for name, kept in self._raw.items()
        ]

    def _on_report(self, message) -> None:
        for status in message.status:
            self.reports[status.name] = {pair.key: pair.value for pair in status.values}

    def node(self, name: str) -> psutil.Process:
        return next(p for p in self._up.children() if p.cmdline()[1].endswith(f"/{name}_node"))

    def arm(self) -> None:
        self._client.call(Trigger, "monitor/reset", Trigger.Request())
        if self.mode == "fallback":
            self._client.call(Trigger, "release", Trigger.Request())
        for _ in range(600):
            if (answer := self._client.call(Trigger, "monitor/arm", Trigger.Request())).success:
                self.alarms.clear()
                return
            self.watch(0.2)
        sys.exit(answer.message)

    def publisher(self, topic: topics.Topic):
        """One that the graph has found."""
        publisher = self._client.node.create_publisher(topic.type, topic.name, 10)
        self.watch(1.0)
        return publisher

    def ask(self, request: str) -> str:
        """The monitor's answer."""
        return self._client.call(Trigger, f"monitor/{request}", Trigger.Request()).message

    def set_habits(self, *habits: str) -> None:
        parameter = Parameter("habits", value=" ".join(habits)).to_parameter_msg()
        request = SetParameters.Request(parameters=[parameter])
        self._client.call(SetParameters, "stand_in/set_parameters", request)

    def travel(self, since: float) -> float:
        """The furthest that a joint has been from where it was then."""
        positions = self.samples("truth", since)[1]
        return float(np.abs(positions - positions[0]).max())

    def watch(self, seconds: float) -> None:
        """Let time pass, and then take what has arrived."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, 1.0))
            for queue in self._queues:
                while taken := queue.handle.take_message(JointState, True):
                    queue.callback(taken[0])
        self._client.pause(0.02)

    def samples(self, topic: str, since: float) -> tuple[np.ndarray, ...]:
        """Stamps (N,), positions and velocities (N, J)."""
        messages = []
        for raw in reversed(self._raw[topic]):
            if seconds_of((message := deserialize_message(raw, JointState)).header.stamp) < since:
                break
            messages.append((seconds_of(message.header.stamp), message.position, message.velocity))
        return tuple(map(np.array, zip(*reversed(messages), strict=True)))

    def track(self, seconds: float) -> bool:
        self.arm()
        self.watch(SETTLE)
        start, nodes = time.time(), [self.node(name) for name in NODES]
        before = [sum(node.cpu_times()[:2]) for node in nodes]
        self.watch(seconds)
        cpu = np.array([sum(node.cpu_times()[:2]) for node in nodes]) - before
        cpu *= 100 / (time.time() - start)
        self._client.pause(0.2)
        times, positions, _ = self.samples("truth", start - 1)
        stamps, wanted, _ = self.samples("reference", start)
        error = wanted - np.transpose([np.interp(stamps, times, joint) for joint in positions.T])
        rms, monitor = np.sqrt(np.mean(error[stamps < times[-1]] ** 2)), self.reports["/monitor"]
        shares = ", ".join(f"{name} {share:.0f}" for name, share in zip(NODES, cpu, strict=True))
        print(
            f"  {1e3 * rms:.1f} mrad RMS, {self.mode}, {len(stamps) / np.ptp(stamps):.1f} Hz, "
            f"{monitor.get('missed_ticks')} ticks missed, state to command "
            f"{monitor.get('loop_ms')} ms, {cpu.sum():.0f} % of a core ({shares})",
            *self.alarms,
        )
        return bool(self.mode in IN_CONTROL and rms <= MOST_RMS)

    def strike(self, name: str, number: signal.Signals) -> bool:
        """Send a signal while the arm moves, and judge what it does next."""
        self.arm()
        self.watch(3.0)
        impatient = time.monotonic() + 15.0  # a gentler task never gets that fast
        while self.mode in IN_CONTROL and self._speed() < MOVING and time.monotonic() < impatient:
            self.watch(0.05)
        if self.mode not in IN_CONTROL:
            print(f"  {number.name} {name}: fell back before the signal", *self.alarms)
            return False
        start = time.time()
        (node := self.node(name)).send_signal(number)
        self.watch(REST_TIME + 1.0)
        times, positions, velocities = self.samples("truth", start)
        speed, travel = np.abs(velocities).max(1), np.abs(positions - positions[0]).max()
        rest = times[speed >= AT_REST].max(initial=start) - start
        carries_on = name in ("sysid", "recorder") and self.mode in IN_CONTROL
        result = "carries on" if carries_on else f"at rest after {rest:.2f} s and {travel:.3f} rad"
        print(f"  {number.name} {name} at {speed[0]:.2f} rad/s: {result}")
        if number is signal.SIGSTOP:
            node.resume()
            self.watch(1.0)
        return carries_on or bool(rest <= REST_TIME and travel <= MOST_TRAVEL)

    def collect(self, robot: str) -> bool:
        self.arm()
        with tempfile.TemporaryDirectory() as folder:
            words = ["-m", "nextstate", "collect", "--robot", robot, "--rounds", "1", "--json"]
            command = [sys.executable, *words, "--out", f"{folder}/out"]
            with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as run:
                while run.poll() is None and self.mode != "fallback":
                    self.watch(1.0)
                run.terminate()
                if run.wait() or self.mode == "fallback":
                    print("  collect did not finish", *self.alarms)
                    return False
                model = Path(folder, "out", json.load(run.stdout)["rounds"][0]["model"])
            with closing(attach_rig(load_robot(robot), "")) as rig:
                before = self._missed_ticks()
                for swap in [model, None] * 3:
                    rig.load_model(swap)
                missed = self._missed_ticks() - before
        print(f"  {before} ticks missed in the round, {missed} in six swaps", *self.alarms)
        return self.mode != "fallback" and not missed

    def _missed_ticks(self) -> int:
        time.sleep(1.1)
        self._client.pause(0.2)
        return int(self.reports["/monitor"]["missed_ticks"])

    def _speed(self) -> float:
        return np.abs(deserialize_message(self._raw["truth"][-1], JointState).velocity).max()


@contextmanager
def trial(seed: int, options: argparse.Namespace, task: str = "exercise") -> Iterator[Trial]:
    """Start everything afresh, in a loopback domain of its own."""
    with ExitStack() as stack:
        stack.enter_context(stack.enter_context(closing(PrivateDomain())).entered())
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        log = stack.enter_context(Path(folder, "log").open("w"))
        body = [Path(__file__).with_name("stand_in.py"), f"--seed={seed}", *options.stand_in]
        graph = ["-m", "nextstate", "up", "hardware", f"robot:={options.robot}", f"seed:={seed}"]
        graph += [f"task:={task}"]
        for words, errors in ((body, None), ([*graph, f"record:={folder}/bag"], log)):
            process = psutil.Popen([sys.executable, *words], stderr=errors, start_new_session=True)
            stack.callback(process.wait)
            stack.callback(process.terminate)
        while "The graph is up" not in (said := Path(log.name).read_text()):
            if process.poll() is not None:
                sys.exit(said)
            time.sleep(0.2)
        yield Trial(stack.enter_context(closing(GraphClient())), process)


def run_seed(seed: int, options: argparse.Namespace) -> Iterator[bool]:
    """Whether each run met its target."""
    if {"tracking", "stop"} & set(options.runs):
        with trial(seed, options) as running:
            if "tracking" in options.runs:
                yield running.track(options.seconds)
            if "stop" in options.runs:
                yield from (running.strike(name, signal.SIGSTOP) for name in NODES)
    if "collect" in options.runs:
        with trial(seed, options) as running:
            yield running.collect(options.robot)
    for name in NODES if "kill" in options.runs else ():
        with trial(seed, options) as running:
            yield running.strike(name, signal.SIGKILL)


def main() -> None:
    """Options that are not known here go to the stand-in."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="*", default=RUNS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--seconds", type=float, default=15.0, help="of scored tracking")
    parser.add_argument("--robot", default="iiwa")
    options, rest = parser.parse_known_args()
    options.stand_in = rest
    if unknown := set(options.runs) - set(RUNS):
        parser.error(f"got {', '.join(unknown)}. Accepted: {', '.join(RUNS)}")
    sys.stdout.reconfigure(line_buffering=True)
    results = [met for seed in options.seeds for met in run_seed(seed, options)]
    print(f"{sum(results)} of {len(results)} runs met their target")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
