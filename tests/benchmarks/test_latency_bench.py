"""``bench latency`` without ROS, and the short cuts that make a tick quick."""

from dataclasses import replace

import numpy as np
import pytest

from nextstate.control.model import Model
from nextstate.control.model_files import load_model
from nextstate.control.network import Coverage
from nextstate.core.errors import InputError
from nextstate.core.ticks import Timing
from nextstate.robot.robot import load_robot
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.pybullet.client import pybullet
from nextstate_benchmarks.suites import Request, latency
from nextstate_benchmarks.suites.latency import subjects
from nextstate_benchmarks.suites.latency.round_trips import Sample
from nextstate_benchmarks.suites.latency.ticks import time_ticks
from nextstate_benchmarks.suites.latency.timings import RoundTrips
from nextstate_benchmarks.suites.transfer.rigs import Setting

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def subject(iiwa):
    model = replace(Model.untrained(iiwa), id="plain", timing=Timing(1, 0.004))
    return subjects.Subject("iiwa", "none", Setting(iiwa, Gap(), "pybullet"), [], model)


def test_without_ros_the_in_process_rows_come_with_the_reason(subject, monkeypatch):
    monkeypatch.setattr(subjects, "iiwa", lambda notes: subject)
    monkeypatch.setattr(latency, "ros_unavailable_reason", lambda: "it is not installed")
    result = latency.run(Request(quick=True, task="iiwa"))
    values = {row["metric"]: row["value"] for row in result["rows"]}
    assert values["tick_over_bare_calls"] == pytest.approx(
        values["tick_ms"] / values["bare_calls_ms"]
    )
    assert result["notes"] == ["Only the in-process loop was measured: it is not installed."]


def test_bare_calls_are_a_part_of_each_tick_and_are_put_back(subject):
    step = pybullet.stepSimulation
    tick, bare, target = time_ticks(subject, 5).T
    assert np.all((bare > 0) & (bare < tick) & (target > 0) & (target < tick))
    assert pybullet.stepSimulation is step


def test_the_go1_asks_for_its_data():
    with pytest.raises(InputError, match="--data"):
        latency.run(Request(task="go1"))


def test_another_rate_keeps_the_robot_and_the_delay_in_seconds(subject, tmp_path):
    robot_file, _, model = subjects.at_rate(subject, 500.0).write(tmp_path)
    robot = load_robot(robot_file)
    assert robot.spec == subject.setting.robot.spec.model_copy(update={"rate": 500.0})
    assert load_model(model, robot).timing == Timing(5, 0.004)


def test_late_and_unanswered_states_are_missed_ticks():
    trips = RoundTrips(np.arange(6.0), np.array([9.0, 0.001, 0.003, 0.02, np.inf, 9.0]), False)
    sample = Sample.of(trips, (1.0, 5.0), period=0.01)
    figures = sample.figures()
    assert (figures["ticks"], figures["missed_ticks"], figures["median_ms"]) == (4, 2, 3.0)
    assert sample.over(Sample(np.array([0.002]), 0.01, 0.01), "ring")["median_over_ring"] == 1.5
    with pytest.raises(InputError, match="no joint state was answered"):
        Sample.of(trips, (4.0, 5.0), period=0.01).figures()


def test_one_window_gets_what_a_batch_does_from_each_model(iiwa):
    windows, plain = RNG.normal(0, 1, (20, 4, 14)), Model.untrained(iiwa)
    coverage = Coverage(np.zeros(14), 0.4 * np.eye(14))
    models = [
        replace(plain, coverage=coverage, network=lambda given, k=k: k * given[:, 0, :7])
        for k in (1.0, 2.0)
    ]
    for window in windows:
        for model in models:
            effort, familiarity = model.network_share(window)
            np.testing.assert_allclose(effort, model.network_effort(window[None])[0], atol=1e-12)
            assert familiarity == pytest.approx(model.familiarity(window))


def test_one_floating_state_converts_as_a_batch_does(stool):
    scene = stool.scene
    qpos, qvel = RNG.normal(size=scene.model.nq), RNG.normal(size=scene.model.nv)
    one, batch = scene.state(qpos, qvel), scene.state(qpos[None], qvel[None])
    np.testing.assert_array_equal(one.base.row(), batch.base.row()[0])
    np.testing.assert_array_equal(one.position, batch.position[0])
    np.testing.assert_array_equal(np.concatenate(scene.coordinates(one)), np.r_[qpos, qvel])
    np.testing.assert_array_equal(scene.velocity(one), qvel)
