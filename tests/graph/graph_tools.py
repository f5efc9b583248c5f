"""A small robot, real graphs around it, and a node that listens to them."""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import yaml
from std_srvs.srv import Trigger
from typer.testing import CliRunner

from nextstate.cli.app import build_app
from nextstate.control.model import Model
from nextstate.control.model_files import load_model, save_model
from nextstate.robot.robot import load_robot
from nextstate_bringup.client import GraphClient
from nextstate_ros.topics import Topic

LAUNCH_FILES = Path(__file__).parents[2] / "launch"
HAS_LAUNCH_PYTEST = importlib.util.find_spec("launch_pytest") is not None
HAS_ROS2_LAUNCH = bool(importlib.util.find_spec("ros2launch") and shutil.which("ros2"))
PATIENCE = 120.0  # s; only a failing test waits this long

_LINK = """
  <link name="{child}"><inertial><origin xyz="0 0 -0.2"/><mass value="1"/>
    <inertia ixx="0.02" iyy="0.02" izz="0.002" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <joint name="{joint}" type="revolute"><parent link="{parent}"/><child link="{child}"/>
    <origin xyz="0 0 -0.4"/><axis xyz="0 1 0"/>
    <limit lower="-30" upper="30" effort="20" velocity="30"/><dynamics damping="2"/></joint>"""


def write_robot(folder, kind="effort", interface="forward", **changes):
    """A sluggish two-joint arm, whose low rate, wide limits and timeouts survive a busy machine."""
    folder.mkdir(parents=True, exist_ok=True)
    upper = _LINK.format(parent="base", child="upper", joint="shoulder")
    lower = _LINK.format(parent="upper", child="lower", joint="elbow")
    (folder / "arm.urdf").write_text(f'<robot name="arm"><link name="base"/>{upper}{lower}</robot>')
    joint = {"lower": -30, "upper": 30, "max_velocity": 30, "max_effort": 20, "rotor_inertia": 1.0}
    servo = {} if kind == "effort" else {"stiffness": 100.0, "damping": 10.0}
    spec = {
        "name": "arm",
        "description": "arm.urdf",
        "rate": 25,
        "command": {"kind": kind, "interface": interface, "topic": "in", "adds_gravity": False},
        "joints": [{"name": name, **joint, **servo} for name in ("shoulder", "elbow")],
        "policy": {"bandwidth": 4.0, "amplitude": 0.4, "blind_amplitude": 0.4},
        "adaptation": {"observer_bandwidth": 2.0},
        "safety": {"max_input_age": 2.0},
    }
    (folder / "arm.yaml").write_text(yaml.safe_dump(spec | changes))
    return load_robot(folder / "arm.yaml")


def write_model(folder, robot):
    """A model that differs a little from the description."""
    untrained = Model.untrained(robot)
    values = 0.02 * np.sqrt(np.diag(untrained.covariance))
    save_model(replace(untrained, id="nudged", values=values), robot, folder)
    return load_model(folder, robot)


def run_json(*words):
    """A command's answer. In this process it is spared seconds of imports."""
    words = [*map(str, words), "--json"]
    return json.loads(CliRunner().invoke(build_app(), words, catch_exceptions=False).stdout)


def largest_correction(desired, steps):
    """How far the proposed commands were from the policy's own."""
    direct = {(m.tick.episode, m.tick.stamp): m.direct for m in desired}
    pairs = [(s.proposed, direct.get((s.tick.episode, s.tick.stamp))) for s in steps]
    return max(np.abs(np.subtract(ours, theirs)).max() for ours, theirs in pairs if ours and theirs)


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


class Command:
    """A graph as a person starts it: with ``ros2 launch`` where that is installed."""

    def __init__(self, target, **arguments):
        up = [sys.executable, "-P", "-m", "nextstate", "up", target]
        launch = ["ros2", "launch", str(LAUNCH_FILES / f"{target}.launch.py")]
        start = launch if HAS_ROS2_LAUNCH else up
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self._seen = set()
        self.process = psutil.Popen(
            [*start, *(f"{name}:={value}" for name, value in arguments.items())],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self.output)
        for process in (*self.nodes, self.process):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        self._log.close()

    @property
    def output(self):
        return Path(self._log.name).read_text()

    @property
    def nodes(self):
        """Every child that is running, of all that were ever seen."""
        with suppress(psutil.NoSuchProcess):
            self._seen.update(self.process.children(recursive=True))
        return [node for node in self._seen if not is_gone(node)]

    def node(self, executable):
        def find():
            for node in self.nodes:
                with suppress(psutil.Error):
                    if any(word.endswith(f"/{executable}") for word in node.cmdline()):
                        return node
            return None

        return wait_for(find, executable)

    def wait_until_up(self):
        wait_for(lambda: "The graph is up" in self.output or is_gone(self.process), "the graph")
        assert self.nodes, self.output
        return self

    def wait(self):
        wait_for(lambda: self.nodes is not None and is_gone(self.process), "the command to end")
        return self.process.wait()

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)


class Probe(GraphClient):
    """What a person does with ``ros2 topic echo`` and ``ros2 service call``."""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def collect(self, topic: Topic):
        messages = []
        self.listen(topic, messages.append)
        return messages

    def until(self, condition):
        assert self.wait_until(condition, PATIENCE)

    def more(self, messages, count):
        """The next messages in a list that ``collect`` is filling."""
        start = len(messages)
        self.until(lambda: len(messages) >= start + count)
        return messages[start:]

    def trigger(self, name):
        return self.call(Trigger, name, Trigger.Request())
