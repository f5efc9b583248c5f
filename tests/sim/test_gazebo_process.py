"""What Gazebo does to the process that it runs in."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from nextstate.core.errors import InputError
from nextstate.sim.engine import make_engine

INTERRUPTED = """
import os, signal, time
from nextstate.sim.engine import make_engine
from nextstate.robot.robot import load_robot

robot = load_robot("iiwa")
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, signal.default_int_handler)
engine = make_engine("gazebo", robot)
for number in (signal.SIGINT, signal.SIGTERM):
    try:
        os.kill(os.getpid(), number)
        time.sleep(5)
    except KeyboardInterrupt:
        engine.step(robot.dynamics.gravity(robot.home))
        print(number.name)
"""


def test_a_missing_gazebo_names_the_fix(iiwa, monkeypatch):
    monkeypatch.setitem(sys.modules, "gz.math7", None)
    with pytest.raises(InputError, match=r"\./run setup gazebo"):
        make_engine("gazebo", iiwa)


@pytest.mark.skipif(
    importlib.util.find_spec("sdformat14") is None,
    reason="Gazebo is not installed: ./run setup gazebo",
)
def test_signals_still_reach_python_and_nothing_else_is_printed():
    command = [sys.executable, "-c", INTERRUPTED]
    # In /, where containers start, Gazebo needs help to find its plugins.
    result = subprocess.run(command, cwd="/", capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "SIGINT\nSIGTERM\n", "")


def test_the_world_for_gz_ros2_control_is_valid_and_keeps_real_time():
    sdformat = pytest.importorskip("sdformat14", reason="Gazebo is not installed")
    root = sdformat.Root()
    root.load(str(Path(__file__).parents[2] / "config" / "gazebo" / "world.sdf"))
    assert root.world_by_index(0).physics_by_index(0).real_time_factor() == 1
