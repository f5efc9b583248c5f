"""The first example, a comparison, and a sweep on a real Ray cluster."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from rl_tools import LIFT

from nextstate.core.errors import InputError
from nextstate.rl.runs import TrainingRun, sweep
from nextstate.rl.spreading import spreading
from nextstate_benchmarks.suites.training import friction, tasks, throughput
from nextstate_benchmarks.suites.training.comparison import compare

_HEAD = """
import sys, ray
context = ray.init("local", num_cpus=1, include_dashboard=False, object_store_memory=80 * 2**20)
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
"""


def test_static_friction_stops_pd_short_and_an_integral_gain_gets_there():
    gains = np.array([[36.0, 12, 0], [36, 12, 0], [36, 12, 8]])
    free, stuck, integrated = friction.errors(gains, np.array([0.0, 1.4, 1.4]))[-1]
    assert abs(free) < 1e-6
    assert stuck == pytest.approx(0.039, abs=0.001)
    assert abs(integrated) == pytest.approx(0.001, abs=0.0005)
    in_mujoco = friction.errors_in_mujoco(gains, np.array([0.0, 1.4, 1.4]))[-1]
    assert in_mujoco[1] == pytest.approx(stuck, abs=1e-4)


def test_randomised_tuning_finds_an_integral_gain():
    gains = friction.tune(friction.TRAINED_ON)
    assert gains[2] > 1.0
    assert abs(friction.errors(gains[None], np.array([1.4]))[-1, 0]) < 0.002


def test_both_trainers_are_timed(monkeypatch):
    small = throughput.PpoSettings(robots=2, horizon=4, batch=8, epochs=1)
    monkeypatch.setattr(throughput, "PpoSettings", lambda: small)
    rows = throughput.run(True, lambda message: None)["rows"]
    assert [each["method"] for each in rows if each["value"] > 0] == ["nextstate", "sb3"]


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """A head that stays on loopback. Without a bootstrap file it would ask which cloud it is in."""
    (tmp_path / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump({"max_workers": 0}))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    command, pipe = [sys.executable, "-c", _HEAD], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as head:
        yield head.stdout.readline().strip()


def test_a_ray_cluster_runs_a_sweep(cluster, tmp_path):
    recipe = tmp_path / "tiny.yaml"
    recipe.write_text("steps: 32\nppo: {robots: 4, horizon: 8, batch: 32, epochs: 1}")
    summaries = sweep(TrainingRun(str(LIFT), "", tmp_path / "sweep"), [str(recipe)], 2, cluster)
    folders = [Path(summary["robot"]).parent for summary in summaries]
    assert [folder.name for folder in folders] == ["tiny-seed0", "tiny-seed1"]
    assert summaries[0]["return"] != summaries[1]["return"]
    for folder in folders:  # TensorBoard names its file after the process that writes it
        (events,) = (folder / "tensorboard").iterdir()
        assert events.name.split(".")[-2] != str(os.getpid())


def test_a_comparison_gives_each_cell_once_and_charges_for_logs(without_network):
    task = tasks.lift(quick=True)
    task = replace(
        task,
        recipe=task.recipe | {"steps": 4096},
        targets={"unmodelled": task.targets["unmodelled"]},
        methods={name: task.methods[name] for name in ("nominal", "randomised")},
        seeds=2,
        logged=(2, 3.0),
        scored=(1, 2.0),
    )
    result = compare(task, map, lambda message: None)
    value = {(r["gap"], r["method"], r["metric"]): r["value"] for r in result["rows"]}
    assert len(value) == len(result["rows"]) == 2 * 4 * 5
    assert all(each["low"] < each["high"] for each in result["intervals"])
    assert value["mean", "randomised", "simulator_steps"] == 4096
    assert value["mean", "randomised", "target_samples"] == 0
    assert value["mean", "randomised+inverse", "target_samples"] == pytest.approx(150, abs=6)


def test_ray_is_never_asked_to_start_a_cluster():
    with pytest.raises(InputError, match="--ray: got 'local'"), spreading("local", 1):
        pass


def test_a_worker_that_dies_is_reported_and_not_waited_for():
    with pytest.raises(InputError, match="worker process died"), spreading(None, 2) as spread:
        list(spread(os._exit, [1]))
