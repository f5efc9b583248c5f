"""The public Python names, the examples, and the base install, which has no torch or MuJoCo."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nextstate

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"


def run_without_extras(*arguments, folder=None):
    command = [sys.executable, HERE / "without_extras.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder)


def closes_the_gap(printed):
    before, after = map(float, re.findall(r"([\d.]+) mrad", printed))
    return before > 30 and after < before / 20


def finds_the_pick_up(printed):
    return 2.0 <= float(re.findall(r"alarm at ([\d.]+) s", printed)[0]) < 2.2


CHECKS = {"close_a_gap.py": closes_the_gap, "find_a_change.py": finds_the_pick_up}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_an_example_does_what_it_says_and_leaves_nothing_behind(name, tmp_path):
    done = run_without_extras(EXAMPLES / name, folder=tmp_path)
    assert done.returncode == 0, done.stderr
    assert CHECKS[name](done.stdout), done.stdout
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        ("policy check --robot hopper", "mujoco"),
        ("policy train --robot iiwa --recipe reacher", "rl"),
        ("hybrid log.csv --robot iiwa --out twin", "train"),
    ],
)
def test_a_command_names_the_extra_that_it_lacks(arguments, extra, tmp_path):
    done = run_without_extras("nextstate", *arguments.split(), folder=tmp_path)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert f'pip install ".[{extra}]"' in done.stderr
    assert not any(tmp_path.iterdir())


def test_a_recorded_run_reads_back_as_the_same_run(tmp_path):
    run = nextstate.simulate(robot="iiwa", duration=0.2, seed=np.int64(3))
    nextstate.simulate(robot="iiwa", duration=0.2, seed=3, record=str(tmp_path / "bag"))
    read = nextstate.read_log(tmp_path / "bag", robot="iiwa")
    assert isinstance(read, nextstate.Log) and read.joints == run.joints
    for signal in ("time", "position", "velocity", "command", "reference"):
        np.testing.assert_allclose(getattr(read, signal), getattr(run, signal), atol=1e-9)
    with pytest.raises(nextstate.InputError, match="already exists"):
        nextstate.simulate(robot="iiwa", duration=0.2, record=tmp_path / "bag")


def test_a_run_that_the_monitor_ends_says_so(tmp_path):
    (tmp_path / "gap.yaml").write_text("effects: [{kind: motor_gain, gain: 0.05}]")
    log = nextstate.simulate(robot="iiwa", duration=5.0, gap=tmp_path / "gap.yaml", direct=True)
    assert log.time[-1] < 4.0 and log.notes[0].startswith("the monitor ended the run early: lbr")


@pytest.mark.parametrize(
    "bad",
    [
        {"duration": float("inf")},
        {"duration": "3"},
        {"seed": -1},
        {"seed": 0.5},
        {"robot": "iiwo"},
        {"gap": "missing.yaml"},
        {"model": "missing"},
        {"engine": "ode"},
    ],
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises(nextstate.InputError, match=f"^{next(iter(bad))}: "):
        nextstate.simulate(**{"robot": "iiwa", "duration": 1.0, **bad})


def test_training_needs_a_log(tmp_path):
    with pytest.raises(nextstate.InputError, match="logs: got none"):
        nextstate.train([], robot="iiwa", out=tmp_path / "model")
