"""The hardware graph and the Unitree bridge on ``stand_in_unitree.py``, worked by its remote.

    ./run exec python benchmarks/unitree_cycles.py ROBOT [--cycles 20] [--seed 1000]

It needs Unitree's messages (docs/unitree.md) and an idle machine, and runs in real time. Each cycle
goes from lying or hanging to standing, walking, the next policy and a stop. After the last, the
robot walks again and the stack is killed.
"""

import argparse
import copy
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
import psutil
from stand_in_unitree import PERIOD, Unitree

from nextstate.robot.robot import Robot, load_robot
from nextstate_bringup.client import GraphClient
from nextstate_bringup.domains import PrivateDomain
from nextstate_ros import topics

_NEXTSTATE = [sys.executable, "-P", "-m", "nextstate"]
_FALLEN_TILT, _FALLEN_HEIGHT = 1.0, 0.5  # rad; of the standing height


class Failure(Exception):
    """A cycle did not go as it should."""


class Operator:
    """Holds the remote and the rope, and keeps the simulation on the wall clock."""

    def __init__(self, robot: Robot, client: GraphClient) -> None:
        scene = robot.with_solid_trunk().scene
        start = scene.coordinates(robot.at_rest())[0]
        self.unitree = Unitree(client.node, copy.copy(scene.model), start)
        self._client, self._height, self._due = client, float(start[2]), time.monotonic()
        self.mode, self.alarms = "", list[str]()
        client.listen(topics.MODE, lambda message: setattr(self, "mode", message.data))
        client.listen(topics.ALARM, lambda message: self.alarms.append(message.data))
        self._steps = 0

    def wait(self, seconds: float, until: Callable[[], object] = lambda: False) -> bool:
        """Simulate, and say whether a condition came true in time."""
        deadline = time.monotonic() + seconds
        while not until():
            if (now := time.monotonic()) > deadline:
                return False
            self._due = max(self._due + PERIOD, now - 10 * PERIOD)
            time.sleep(max(self._due - now, 0.0))
            self.unitree.step()
            self._steps += 1
            if self._steps % 10 == 0:
                self._client.pause(1e-4)
        return True

    def ask(self, *words: str) -> dict[str, object]:
        """Run a command of nextstate's meanwhile."""
        process = subprocess.Popen([*_NEXTSTATE, *words, "--json"], stdout=subprocess.PIPE)
        self.wait(60, lambda: process.poll() is not None)
        return dict(json.loads(process.communicate()[0]))

    def press(self, key: str, mode: str | None = None, seconds: float = 6.0) -> None:
        """And wait for the mode that should follow."""
        self.unitree.keys = {key}
        self.wait(0.1)
        self.unitree.keys = set()
        if mode and not self.wait(seconds, lambda: self.mode == mode):
            raise Failure(f"after {key} the mode is {self.mode}, not {mode}")

    def stand_and_walk(self, rng: np.random.Generator) -> None:
        """From lying or hanging."""
        unitree = self.unitree
        self.press("A", "posture")
        self.wait(2.2)
        for rope in np.linspace(0.08, 0.0, 20):
            unitree.rope = unitree.rope and unitree.standing + rope
            self.wait(0.05)
        self.press("X", "running")
        unitree.rope = None
        self.walk(rng)

    def walk(self, rng: np.random.Generator) -> None:
        """For about 2 s, with the sticks somewhere forward."""
        self.unitree.sticks = tuple(rng.uniform([0.6, -0.4, -0.5], [1.0, 0.4, 0.5]))
        start = self.unitree.data.qpos[:2].copy()
        self._stay_up(rng.uniform(1.8, 2.4))
        if (gone := np.linalg.norm(self.unitree.data.qpos[:2] - start)) < 0.5:
            raise Failure(f"it walked only {gone:.2f} m")

    def stop(self) -> None:
        """A quadruped lies down. A biped halts, is hooked up, and is damped."""
        unitree = self.unitree
        if not unitree.is_biped:
            self.press("A", "disarmed", 10.0)
            if unitree.tilt > _FALLEN_TILT:
                raise Failure("it fell over as it lay down")
            return
        unitree.sticks = (0.0, 0.0, 0.0)
        self._stay_up(1.5)
        unitree.rope = unitree.standing + 0.08
        self.press("B", "fallback")

    def recover(self, seed: int) -> None:
        """A person damps the robot, and sets it down where it started."""
        self.press("B")
        self.unitree.place(seed)
        self.wait(1.0)
        self.press("select")

    def _stay_up(self, seconds: float) -> None:
        unitree, lowest = self.unitree, _FALLEN_HEIGHT * self._height
        if self.wait(seconds, lambda: unitree.tilt > _FALLEN_TILT or unitree.data.qpos[2] < lowest):
            raise Failure(f"it fell, in the mode {self.mode}")
        if self.mode not in ("running", "caution"):
            raise Failure(f"the mode became {self.mode}")


def start(stack: ExitStack, log: Path, *words: str) -> psutil.Popen:
    """A command of nextstate's, which is killed with its children at the end."""
    output = stack.enter_context(log.open("a"))
    process = psutil.Popen([*_NEXTSTATE, *words], stdout=output, stderr=subprocess.STDOUT)
    stack.callback(kill, process)
    return process


def kill(process: psutil.Popen) -> None:
    """Without warning."""
    with suppress(psutil.NoSuchProcess):
        for each in (*process.children(recursive=True), process):
            each.kill()


def run(robot: Robot, seeds: range, log: Path, arguments: list[str]) -> dict[str, object]:
    """The figures."""
    with ExitStack() as stack:
        stack.enter_context(stack.enter_context(closing(PrivateDomain())).entered())
        operator = Operator(robot, stack.enter_context(closing(GraphClient())))
        unitree, failures = operator.unitree, {}
        start(stack, log, "unitree", "bridge", "--robot", str(robot.path))
        graph = start(stack, log, "up", "hardware", f"robot:={robot.path}", *arguments)
        if not operator.wait(120, lambda: "The graph is up" in log.read_text()):
            raise SystemExit(log.read_text())
        answers = [operator.ask("stand"), operator.ask("unitree", "release")]
        started = time.monotonic()
        for seed in seeds:
            rng, operator.alarms = np.random.default_rng(seed), []
            try:
                operator.wait(1.0)
                operator.stand_and_walk(rng)
                operator.press("Y")
                operator.walk(rng)
                operator.stop()
            except Failure as failure:
                failures[seed] = [str(failure), *operator.alarms]
                operator.recover(seed)
            print(seed, failures.get(seed, "done"), file=sys.stderr, flush=True)
        operator.wait(1.0)
        operator.stand_and_walk(np.random.default_rng(seeds.stop))
        rate, killed = unitree.commands / (time.monotonic() - started), time.monotonic()
        kill(graph)
        operator.wait(0.5)
        return {
            "before_release": answers[0],
            "release": answers[1],
            "cycles": len(seeds),
            "failures": failures,
            "commands_per_s": rate,
            "bad_commands": unitree.faults[:3],
            "damped_after_s": unitree.stiff_until - killed,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("robot", help="A Go2's, Go1's or G1's robot file, with a second policy.")
    parser.add_argument("arguments", nargs="*", help="For nextstate up, as name:=value.")
    parser.add_argument("--cycles", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--log", type=Path, help="A file for the nodes' output.")
    given = parser.parse_args()
    seeds = range(given.seed, given.seed + given.cycles)
    with tempfile.TemporaryDirectory() as folder:
        log = given.log or Path(folder) / "nodes.log"
        log.write_text("")
        print(json.dumps(run(load_robot(given.robot), seeds, log, given.arguments), indent=1))


if __name__ == "__main__":
    main()
