"""Official ROS 2 starts launch files and executables on a Python that lacks our libraries."""

import ast
import json
import os
import shutil
import subprocess
import sys
import venv
from dataclasses import asdict
from pathlib import Path

import psutil
import pytest
from graph_tools import LAUNCH_FILES, write_robot

import nextstate_bringup
from nextstate import __version__
from nextstate.core import distribution
from nextstate.core.errors import InputError
from nextstate.runtime.ros_support import ros_unavailable_reason
from nextstate_bringup import arguments, graph
from nextstate_ros.settings import Settings
from nextstate_ros.supervision import READY_LINE

OF_ROS = {"ament_index_python", "launch", "launch_ros", "xacro"}
NODES = dict.fromkeys([graph.BRIDGE, *graph.LAYOUTS["separate"], *graph.LAYOUTS["single"]])
PLAN = """
import json, sys
from nextstate.core.errors import InputError
from nextstate_bringup import graph, plan
name, given = sys.argv[1], json.loads(sys.argv[2])
try:
    made = plan.make_plan(name, plan.OF_LAUNCH_FILE[name] | given)
except InputError as error:
    sys.exit(str(error))
specs = [spec for stage in graph.stages(made.settings) for spec in stage]
print(made.text())
print(json.dumps([[s.path(), *s.ros_arguments(made.settings, made.namespace)] for s in specs]))
"""


class BarePython:
    """In a shell that has sourced the workspace, and has activated no environment."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.path = str(folder / "bin" / "python3")

    def start(self, *words, **changes):
        variables = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
        variables |= {"PATH": f"{Path(self.path).parent}:{os.defpath}"} | changes
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([self.path, "-P", *words], env=variables, text=True, **pipes)

    def run(self, *words, **changes):
        process = self.start(*words, **changes)
        out, errors = process.communicate()
        return subprocess.CompletedProcess(words, process.returncode, out, errors)


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    python = BarePython(tmp_path_factory.mktemp("bare"))
    assert "No module named 'pybullet'" in python.run("-c", "import pybullet").stderr
    return python


def imports_besides_ros(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", node.names[0].name)
            if module.partition(".")[0] not in OF_ROS and module != "nextstate_bringup.launching":
                yield ast.unparse(node)


def test_launch_files_import_only_ros_and_the_standard_library(bare):
    launching = Path(nextstate_bringup.__file__).with_name("launching.py")
    files = [launching, *LAUNCH_FILES.glob("*.launch.py")]
    lines = [line for file in files for line in imports_besides_ros(file)]
    program = [
        "import sys",
        "before = set(sys.modules)",
        *lines,
        "print(*sys.modules.keys() - before)",
    ]
    result = bare.run("-c", "\n".join(program))
    assert result.returncode == 0, result.stderr
    loaded = {name.partition(".")[0] for name in result.stdout.split()} - sys.stdlib_module_names
    assert loaded == {"nextstate", "nextstate_bringup", "nextstate_ros"}


def test_it_plans_what_up_starts_and_collects_on_the_right_python(bare, tmp_path):
    given = {"robot": str(write_robot(tmp_path / "é 'a'").path), "namespace": "lab", "seed": "4"}
    collection = {"target": "hardware", "out": str(tmp_path / "out")}
    result = bare.run("-c", PLAN, "collect", json.dumps(given | collection))
    assert result.returncode == 0, result.stderr
    plan, commands = map(json.loads, result.stdout.splitlines())
    settings, namespace = arguments.resolve("hardware", given)
    assert plan["settings"] == asdict(settings) and not settings.exercises
    specs = [spec for stage in graph.stages(settings) for spec in stage]
    assert commands == [[s.path(), *s.ros_arguments(settings, namespace)] for s in specs]
    assert Path(plan["collect"][0]).parent.samefile(Path(sys.executable).parent)
    assert plan["collect"][-2:] == ["--namespace", "/lab"]


def test_a_wrong_argument_comes_back_as_its_message_alone(bare):
    result = bare.run("-c", PLAN, "sim", '{"task": "dance"}')
    assert result.stderr == "task: got 'dance'. Accepted: hold, exercise\n"


def test_a_node_becomes_active_in_the_process_that_was_started(bare, tmp_path):
    spec = next(spec for spec in NODES if spec.executable == "watchdog_node")
    words = spec.ros_arguments(Settings(str(write_robot(tmp_path).path), priority=0), "")
    with bare.start(spec.path(), "--ros-args", *words, **graph.node_variables()) as node:
        try:
            assert any(READY_LINE in line for line in node.stdout), node.stderr.read()
            python = Path(psutil.Process(node.pid).cmdline()[0])
            assert python.parent.samefile(Path(sys.executable).parent)
        finally:
            node.terminate()
        assert node.wait() == 0


def test_outside_a_workspace_the_command_takes_the_activated_python_or_says_so(bare):
    words = shutil.which("nextstate"), "--version"
    activated = bare.run(*words, AMENT_PREFIX_PATH="", VIRTUAL_ENV=sys.prefix)
    assert activated.stdout == f"nextstate {__version__}\n"
    lost = bare.run(*words, AMENT_PREFIX_PATH="", VIRTUAL_ENV=str(Path(bare.path).parents[1]))
    assert lost.returncode == 2
    assert f"{bare.path} lacks mcap" in lost.stderr and "Traceback" not in lost.stderr


@pytest.mark.parametrize("spec", NODES, ids=lambda spec: spec.executable)
def test_every_executable_refuses_another_distribution(bare, spec):
    result = bare.run(spec.path(), ROS_DISTRO="humble")
    assert result.returncode == 2
    assert result.stderr.startswith("error: ROS_DISTRO: got 'humble'. Accepted: jazzy")


def test_commands_refuse_another_distribution_by_its_name_or_its_rclpy(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_DISTRO", "kilted")
    assert "got 'kilted'" in ros_unavailable_reason()
    monkeypatch.setenv("ROS_DISTRO", "noetic")
    monkeypatch.setenv("ROS_VERSION", "1")
    assert ros_unavailable_reason() is None
    (tmp_path / "share/rclpy").mkdir(parents=True)
    (tmp_path / "share/rclpy/package.xml").write_text("<package><version>9.1.0</version></package>")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(InputError, match=r"has rclpy 9\.1\.0\. Accepted: jazzy"):
        distribution.require_supported()
