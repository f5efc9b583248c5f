"""Calibration, alarms and recovery, on a simulated arm with a fitted model and with none."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from nextstate.cli.app import build_app
from nextstate.control.model_files import load_model, save_model
from nextstate.core.errors import InputError
from nextstate.core.ticks import EpisodePlan, Measurement, Mode, Proposal, State
from nextstate.learning.calibrate import calibrate
from nextstate.learning.fit import fit_model
from nextstate.runtime.in_process import InProcessRig
from nextstate.safety.detection.replay import detect_changes
from nextstate.safety.detection.signals import DELAY, SIGNALS
from nextstate.safety.monitor import Monitor
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap, demo_gap
from nextstate_benchmarks.suites import Request, load_suite
from nextstate_benchmarks.suites.harm.robots import edited
from nextstate_benchmarks.suites.monitor import ordinary, pendulum
from nextstate_benchmarks.suites.monitor.episodes import DetectionTrial, changed_trial, run_plans
from nextstate_benchmarks.suites.monitor.methods import Trace, baselines, conformal_threshold, ours

GAP = Gap(
    effects=[
        fx.Payload(mass=2.0),
        fx.Friction(dry=0.4),
        fx.SensorNoise(position=1e-4, velocity=5e-3),
        fx.Delay(seconds=0.01),
    ]
)


@pytest.fixture(scope="module")
def segments(iiwa):
    plans = [EpisodePlan(seed, 4.0, exploration=1.0) for seed in range(5)]
    return [trial.segment for trial in run_plans(iiwa, GAP, None, plans)]


@pytest.fixture(scope="module")
def model(iiwa, segments):
    fitted = fit_model(iiwa, segments[:3])
    return replace(fitted, calibration=calibrate(iiwa, fitted, segments[3:]))


def run(robot, model, effect, seconds, identify=True):
    """The modes in the order in which they came, the change alarms, and the final status."""
    rig = InProcessRig(robot, GAP.plus(effect))
    rig.use_model(model)
    if not identify:
        rig.identifier.load_model(None)  # its estimates then belong to no model in use
    modes = dict.fromkeys(step.mode for step in rig.steps(EpisodePlan(20, seconds)))
    rig.close()
    alarms = [alarm for alarm in rig.monitor.take_alarms() if alarm.kind == "change"]
    return [*modes, rig.monitor.mode], alarms, rig.monitor.status()


def test_the_baselines_threshold_keeps_its_promise():
    draws = np.random.default_rng(0).lognormal(size=(4000, 60))
    alarms = [row[0] > conformal_threshold(row[1:], 0.05) for row in draws]
    assert np.mean(alarms) == pytest.approx(0.05, abs=0.01)


def test_seconds_of_data_may_not_stop_the_robot(iiwa, model, segments):
    assert model.calibration.seconds == pytest.approx(8.0, abs=0.3)
    assert not model.calibration.may_stop
    assert calibrate(iiwa, model, []) is None
    assert calibrate(iiwa, model, [segments[3][:40]]) is None


@pytest.mark.parametrize("mass", [0.4, 1.0])  # beside 2 kg, these look like weak wrist motors
def test_a_load_leads_to_caution_and_back_with_a_stale_model(iiwa, model, mass):
    modes, alarms, status = run(iiwa, model, fx.Payload(mass=mass, start=1.5), 4.0)
    assert modes == [Mode.RUNNING, Mode.CAUTION, Mode.RUNNING]
    assert 1.5 < alarms[0].stamp < 1.75
    assert alarms[0].change_stamp == pytest.approx(1.5, abs=0.05 / mass)
    assert len(alarms) == 1
    assert "stale" in status["detector"]


def test_a_knock_leaves_the_calibration_standing(iiwa, model):
    knock = fx.Push(force=(0, 20, 20), start=1.0, end=1.1)
    modes, alarms, status = run(iiwa, model, knock, 3.0, identify=False)
    assert modes == [Mode.RUNNING, Mode.CAUTION, Mode.RUNNING] and len(alarms) == 1
    assert "stale" not in status["detector"]


@pytest.mark.parametrize(("episodes", "end"), [(10, Mode.FALLBACK), (2, Mode.RUNNING)])
def test_only_a_well_calibrated_detector_stops_the_robot(iiwa, model, episodes, end):
    robot = edited(iiwa, safety={"caution_time": 0.5})
    calibration = model.calibration.model_copy(update={"episodes": episodes})
    effect = fx.Payload(mass=2.0, start=0.5)
    seen, alarms, _ = run(robot, replace(model, calibration=calibration), effect, 1.5, False)
    assert len(alarms) == 1 and seen[:2] == [Mode.RUNNING, Mode.CAUTION] and seen[-1] is end


def test_with_no_model_it_calibrates_itself_and_finds_a_load(iiwa):
    trial = changed_trial(iiwa, GAP, None, "payload_picked_up", seed=3, lead=10.0)
    assert len(trial.alarms) == 1 and 0 < trial.alarms[0] - trial.onset < 0.25
    assert [alarm.stamp for alarm in detect_changes(iiwa, None, [trial.segment])] == [*trial.alarms]


def test_added_delay_is_found_and_named(iiwa, model):
    onsets = (1.5, 2.0, 2.5)
    found = [run(iiwa, model, fx.Delay(seconds=0.02, start=at), at + 0.5)[1] for at in onsets]
    assert {alarm.message for alarms in found for alarm in alarms} == {SIGNALS[DELAY]}
    delays = np.array([alarms[0].stamp for alarms in found]) - onsets
    assert delays.min() > 0 and np.median(delays) < 0.25


def test_a_drift_that_identification_follows_still_shows_against_the_model(iiwa, model):
    _, alarms, status = run(iiwa, model, fx.ThermalDrift(gain=0.8, time_constant=20.0), 6.0)
    assert alarms and "stale" in status["detector"]


def test_a_released_calibration_still_finds_a_load(iiwa):
    released = load_model(Path(__file__).parents[1] / "stored/v1/iiwa/model", iiwa)
    assert released.calibration.threshold and released.calibration.covariance is None
    trial = changed_trial(iiwa, demo_gap(iiwa, 0), released, "payload_dropped", seed=3)
    assert 0 < trial.alarms[0] - trial.onset < 0.25


def test_ordinary_use_is_quiet_and_resumes(tmp_path):
    file = tmp_path / "shifts.jsonl"
    done = list(ordinary.run_shifts("development", [60, 61], None, 15.0, file))
    assert [(each.seconds, each.false_alarms, each.stop) for each in done] == [(15.0, [], None)] * 2
    stored = replace(done[0], false_alarms=["at 1.00 s: one"], stop="fell")
    file.write_text(json.dumps(asdict(stored)) + '\n{"set_na')
    again = list(ordinary.run_shifts("development", [60], None, 15.0, file))
    rows = {row["metric"]: row["value"] for row in ordinary.summarise(again)}
    assert (rows["false_alarms_per_hour"], rows["false_stops"]) == (pytest.approx(240), 1)
    with pytest.raises(InputError, match="another robot or length"):
        list(ordinary.run_shifts("development", [60], None, 20.0, file))


@pytest.mark.parametrize("change", ["weak_motor", "encoder_jump"])
def test_an_alarm_names_the_joint(iiwa, model, change):
    trial = changed_trial(iiwa, GAP, model, change, seed=31)
    alarm = detect_changes(iiwa, model, [trial.segment])[0]
    assert alarm.joint == iiwa.joints[31 % 7]
    assert alarm.change_stamp == pytest.approx(trial.onset, abs=0.05)


def test_saturation_and_unfamiliar_states_are_flagged_once(iiwa):
    monitor, state = Monitor(iiwa, auto_arm=True), State(iiwa.home, np.zeros(7))
    for tick in range(100):
        command = 500.0 * np.eye(7)[5]
        proposal = Proposal(Measurement(tick, tick / 100, state), state, command, 0.1)
        assert monitor.on_proposal(proposal, tick / 100).command[5] == 40.0
    alarms = {(alarm.kind, alarm.joint) for alarm in monitor.take_alarms()}
    alarms.remove(("change", iiwa.joints[5]))  # all that torque moves nothing
    assert alarms == {("saturation", iiwa.joints[5]), ("unfamiliar", None)}
    assert monitor.mode.in_control and float(monitor.status()["saturation"]) > 0.8


@pytest.mark.parametrize("field", ["scales", "covariance"])
def test_a_calibration_of_the_wrong_size_is_refused(iiwa, model, field):
    calibration = model.calibration.model_copy(update={field: [[1.0]]})
    with pytest.raises(InputError, match=rf"calibration\.{field}"):
        Monitor(iiwa, replace(model, calibration=calibration))


@pytest.mark.parametrize("onset", [1.0, None])
def test_detect_finds_a_change_in_a_bag_and_none_in_a_healthy_one(iiwa, model, tmp_path, onset):
    save_model(model, iiwa, tmp_path / "model")
    rig = InProcessRig(iiwa, GAP.plus(fx.Payload(mass=1.0, start=onset or 99.0)))
    rig.use_model(model)
    rig.run_episode(EpisodePlan(21, 1.5 if onset else 3.0), tmp_path / "bag")
    rig.close()
    words = ["detect", str(tmp_path / "bag"), "--robot", "iiwa", "--model", str(tmp_path / "model")]
    result = json.loads(CliRunner().invoke(build_app(), [*words, "--json"]).stdout)
    assert result["alarms"] == ([pytest.approx(1.05, abs=0.05)] if onset else [])
    assert f"{len(result['alarms'])} alarm(s)" in CliRunner().invoke(build_app(), words).stdout
    assert "calibrated itself" in CliRunner().invoke(build_app(), words[:4]).stdout


def test_benchmarked_methods_see_a_load(iiwa, model, segments):
    nominal = [Trace.of(iiwa, model, DetectionTrial(s, 0 * s.velocity)) for s in segments[3:]]
    loaded = Trace.of(iiwa, model, changed_trial(iiwa, GAP, model, "payload_picked_up", 5))
    residual = baselines(iiwa, nominal, 0.01)["residual_threshold"]
    assert 0 < ours(model).delay(loaded) < 0.25
    assert len(residual[2].alarm_times(nominal[1])) == 0
    after = residual[2].alarm_times(loaded) - loaded.trial.onset
    assert 0 < after[after > -0.5][0] < 0.25  # two episodes do not cover the start of a third


def test_the_real_pendulums_pulses_are_found(shared_data):
    rows = pendulum.run(Request(data=shared_data))["rows"]
    found = {row["metric"]: row["value"] for row in rows}
    assert found["misses"] == 0 and found["real_false_alarms"] <= 2


def test_each_alarm_finds_at_most_one_pulse():
    pulses = np.array([[1.0, 1.4], [3.0, 3.4], [5.0, 5.4]])
    rows = pendulum.score([1.1, 1.3, 2.9, 5.2], pulses)["rows"]
    found = {row["metric"]: row["value"] for row in rows}
    assert found == {"real_delay_s": 0.2, "misses": 1, "real_false_alarms": 1}


def test_bench_names_what_it_accepts(monkeypatch):
    monkeypatch.delenv("NEXTSTATE_DATA", raising=False)
    with pytest.raises(InputError, match=r"Accepted: .*monitor"):
        load_suite("monitor_iiwa")
    for task, complaint in [("nope", "Accepted: double_pendulum"), ("double_pendulum", "--data")]:
        error = CliRunner().invoke(build_app(), ["bench", "monitor", "--task", task]).exception
        assert isinstance(error, InputError) and complaint in str(error)
