import json
import math
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from nextstate.core.errors import InputError
from nextstate.demo import tracking
from nextstate.demo.baseline import BARE
from nextstate.demo.demo import QUICK, Demo
from nextstate.demo.observer import ObserverTuning
from nextstate.demo.tracking import score, tune_observer
from nextstate.demo.worker import worker
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.ros_support import ros_unavailable_reason
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap, demo_gap


def demo(*arguments):
    command = [sys.executable, "-m", "nextstate", "demo", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_short_demo_closes_the_gap(tmp_path):
    out = tmp_path / "my demo"
    done = demo("--quick", "--seed", 5, "--out", out, "--json")
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert summary == json.loads((out / "summary.json").read_text())
    assert summary["transport"] == ("in-process" if ros_unavailable_reason() else "ros")
    errors = summary["tracking_rms"]
    assert errors["nominal"] < errors["nextstate"] < errors["observer"] < errors["direct"] / 10
    assert errors["nextstate"] < errors["direct"] / 20
    assert 15 < summary["robot_seconds"] < 20
    assert len(list(out.glob("bags/*/*.mcap"))) == 5 and (out / "model" / "model.json").is_file()
    page = (out / "report.html").read_text()
    assert f"{1e3 * errors['nextstate']:.2f} mrad" in page and "<animate" in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))


def test_bad_arguments_get_a_message_and_leave_things_alone(tmp_path):
    (tmp_path / "bag.mcap").write_text("keep")
    done = demo("--out", tmp_path)
    assert (
        done.returncode == 2 and "already exists" in done.stderr and "Traceback" not in done.stderr
    )
    with pytest.raises(InputError, match="Accepted: pybullet"):
        Demo(tmp_path / "new", "ode", 0, QUICK, print)
    assert [path.name for path in tmp_path.iterdir()] == ["bag.mcap"]


def test_cutting_runs_short_does_not_change_the_tuned_observer(iiwa, monkeypatch):
    monkeypatch.setattr(tracking, "SETTLE", 0.3)
    seeds, grid, cost = [2, 4], [(0, 10.0), (0, 40.0), (0, 5.0)], tracking._squared_error
    with closing(InProcessRig(iiwa, demo_gap(iiwa, 5))) as rig:
        tuned = tune_observer(rig, iiwa, seeds, 0.6, grid)
        monkeypatch.setattr(tracking, "_squared_error", lambda *run: cost(*run[:2], math.inf))
        assert tuned == tune_observer(rig, iiwa, seeds, 0.6, grid)
    assert tuned.bandwidth > 30


def test_the_observer_gains_from_leading_the_reference_on_a_late_arm(iiwa):
    errors = []
    with closing(
        InProcessRig(iiwa, Gap().plus(fx.Delay(seconds=0.02), fx.Payload(mass=1.0)))
    ) as rig:
        for tuning in (ObserverTuning(1e-6), ObserverTuning(30, 2), ObserverTuning(30, 2, lead=2)):
            tuning.install(rig, iiwa)
            errors.append(score(rig, BARE, [2], 3.0).rms)
    assert errors[0] > 5 * errors[1] > 5 * 1.3 * errors[2]


def test_the_worker_ignores_ctrl_c_and_ends_with_its_parent():
    with pytest.raises(KeyboardInterrupt), worker() as beside:
        pid = beside.submit(os.getpid).result()
        os.kill(pid, signal.SIGINT)
        assert beside.submit(os.getpid).result() == pid
        beside.submit(time.sleep, 1e4)
        raise KeyboardInterrupt
    assert not psutil.pid_exists(pid)
    with pytest.raises(InputError, match="worker process was killed"), worker() as beside:
        beside.submit(signal.raise_signal, signal.SIGKILL).result()
