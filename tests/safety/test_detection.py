"""Calibration, alarms and recovery, on a simulated arm with a fitted model."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from nextstate.benchmarks.suites import Request, load_suite
from nextstate.benchmarks.suites.monitor import pendulum
from nextstate.benchmarks.suites.monitor.episodes import Trial, changed_trial, run_plans
from nextstate.benchmarks.suites.monitor.methods import Trace, baselines, ours
from nextstate.cli.app import build_app
from nextstate.control.model_files import save_model
from nextstate.engines import effects as fx
from nextstate.engines.gap import Gap
from nextstate.errors import InputError
from nextstate.learning.calibrate import calibrate, calibrate_signals, conformal_threshold
from nextstate.learning.fit import fit_model
from nextstate.loop.in_process import InProcessRig
from nextstate.safety.monitor import Monitor
from nextstate.safety.replay import detect_changes
from nextstate.ticks import EpisodePlan, Measurement, Mode, Proposal, State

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


@pytest.mark.parametrize(("count", "rate"), [(0, 1.0), (3, 0.25), (19, 0.05), (99, 0.01)])
def test_the_claim_follows_the_number_of_episodes(count, rate):
    assert conformal_threshold(range(count), 0.01) == (max(count - 1, 0), pytest.approx(rate))


def test_the_threshold_keeps_its_promise():
    draws = np.random.default_rng(0).lognormal(size=(4000, 60))
    alarms = [row[0] > conformal_threshold(row[1:], 0.05)[0] for row in draws]
    assert np.mean(alarms) == pytest.approx(0.05, abs=0.01)


def test_seconds_of_data_claim_little(iiwa, model, segments):
    assert (model.calibration.episodes, model.calibration.may_stop) == (2, False)
    assert calibrate(iiwa, model, []) is None
    assert calibrate(iiwa, model, segments[3:4], episode_seconds=9).false_alarm_rate == 1.0
    with pytest.raises(InputError, match="between 0 and 1"):
        calibrate(iiwa, model, segments[3:4], false_alarm_rate=0.0)


def test_enough_episodes_support_the_rate_asked_for(iiwa, model):
    shape = (1100, *np.shape(model.calibration.scales))
    signals = np.random.default_rng(0).standard_normal(shape)
    calibration = calibrate_signals(iiwa, model, [signals], 0.01, 0.1)
    assert (calibration.episodes, calibration.false_alarm_rate) == (99, 0.01)
    assert calibration.may_stop and calibration.false_alarms_per_hour == pytest.approx(360)


@pytest.mark.parametrize("mass", [0.4, 1.0])  # beside 2 kg, these look like weak wrist motors
def test_a_load_leads_to_caution_and_back_with_a_stale_calibration(iiwa, model, mass):
    modes, alarms, status = run(iiwa, model, fx.Payload(mass=mass, start=1.5), 4.0)
    assert modes == [Mode.RUNNING, Mode.CAUTION, Mode.RUNNING]
    assert 1.5 < alarms[0].stamp < 1.75
    assert alarms[0].change_stamp == pytest.approx(1.5, abs=0.05 / mass)
    assert "stale" in status["detector"]


def test_a_knock_leaves_the_calibration_standing(iiwa, model):
    knock = fx.Push(force=(0, 20, 20), start=1.0, end=1.1)
    modes, alarms, status = run(iiwa, model, knock, 3.0, identify=False)
    assert modes == [Mode.RUNNING, Mode.CAUTION, Mode.RUNNING] and len(alarms) == 1
    assert "stale" not in status["detector"]


@pytest.mark.parametrize(
    ("rate", "modes"),
    [
        (0.01, [Mode.RUNNING, Mode.CAUTION, Mode.FALLBACK, Mode.FALLBACK]),
        (0.3, [Mode.RUNNING, Mode.CAUTION]),
        (None, [Mode.RUNNING, Mode.RUNNING]),
    ],
)
def test_only_a_well_calibrated_detector_stops_the_robot(iiwa, model, rate, modes):
    safety = iiwa.spec.safety.model_copy(update={"caution_time": 0.5})
    robot = type(iiwa)(iiwa.spec.model_copy(update={"safety": safety}), iiwa.description, iiwa.path)
    calibration = rate and model.calibration.model_copy(update={"false_alarm_rate": rate})
    effect = fx.Payload(mass=2.0, start=0.5)
    seen, alarms, _ = run(robot, replace(model, calibration=calibration), effect, 1.5, False)
    assert alarms and seen[: len(modes)] == modes
    assert (Mode.FALLBACK in seen) == (rate == 0.01)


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
    assert alarms == {("saturation", iiwa.joints[5]), ("unfamiliar", None)}
    assert monitor.mode is Mode.RUNNING and float(monitor.status()["saturation"]) > 0.8


def test_a_calibration_of_the_wrong_size_is_refused(iiwa, model):
    calibration = model.calibration.model_copy(update={"scales": [[1.0]]})
    with pytest.raises(InputError, match=r"calibration\.scales"):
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


def test_benchmarked_methods_are_quiet_before_a_load_and_see_it(iiwa, model, segments):
    nominal = [Trace.of(iiwa, model, Trial(s, 0 * s.velocity)) for s in segments[3:]]
    loaded = Trace.of(iiwa, model, changed_trial(iiwa, GAP, model, "payload_picked_up", 5))
    residual = baselines(iiwa, nominal, 0.01)["residual_threshold"]
    for method in (ours(iiwa, model, nominal, 0.01, 2.0), residual[2]):
        assert len(method.alarm_times(nominal[1])) == 0
        assert 0 < method.delay(loaded) < 0.25


def test_the_real_pendulums_pulses_are_found(shared_data):
    rows = pendulum.run(Request(data=shared_data))["rows"]
    found = {row["metric"]: row["value"] for row in rows}
    assert found["misses"] == 0 and found["real_false_alarms"] <= 3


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
