"""A floating robot is no worse off than under its policy alone, and is rescued where it falls."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nextstate.control.model import LAYERS, Model
from nextstate.control.model_files import load_model
from nextstate.control.simulator.backoff import FloatingBackoff
from nextstate.core.ticks import ADAPT, DIRECT, EpisodePlan, Outcome, Timing
from nextstate.learning.fit_floating import fit_floating
from nextstate.learning.floating_trial import try_floating_model
from nextstate.learning.from_logs import train_from_logs
from nextstate.logs.segments import to_segments
from nextstate.robot.robot import load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.playground_go1 import import_go1

ON = ADAPT["on"]
SENSORS = Gap().plus(
    fx.SensorNoise(position=8e-4, velocity=0.12),
    fx.Quantisation(position=2 * np.pi / 4096),
    fx.ImuError(
        orientation=0.002, angular_velocity=0.02, acceleration=0.2, orientation_bias=(0.01, 0.01, 0)
    ),
)
WORN = SENSORS.plus(
    fx.Delay(seconds=0.012),
    fx.MotorGain(gain=0.8),
    fx.Payload(mass=2.5),
    fx.Backlash(play=0.015),
    fx.Friction(dry=0.25),
)


@pytest.fixture(scope="module")
def go1(shared_data, tmp_path_factory):
    return import_go1(shared_data, tmp_path_factory.mktemp("go1") / "robot")


@pytest.fixture(scope="module")
def hopper():
    return load_robot("hopper")


def run(robot, gap, layers=ON, model=None, seconds=3.0, velocity=(0.6, 0.0, 0.3)):
    """The episode, and what ``watch`` would show at its end."""
    with closing(InProcessRig(robot, gap)) as rig:
        rig.use_model(model)
        episode = rig.run_episode(EpisodePlan(7, seconds, layers=layers, velocity=velocity))
        return episode, rig.controller.status()["adaptation"]


def jitter(episode):
    commands = episode.log.command
    return np.sqrt(np.mean(np.diff(commands[len(commands) // 3 :], 2, axis=0) ** 2))


def believing(robot, gain=1.0, timing=None, layers=LAYERS):
    blank = Model.untrained(robot)
    values = np.r_[np.log(gain), blank.values[1:]]
    return replace(blank, id="given", values=values, timing=timing or Timing(), layers=layers)


@pytest.mark.parametrize(
    "effects",
    [
        [fx.Delay(seconds=0.064)],
        [fx.Delay(seconds=0.052), fx.Lag(time_constant=0.035), fx.Tilt(roll=0.04)],
        [fx.MotorGain(gain=0.6), fx.Payload(mass=10.0)],
    ],
    ids=["late", "late and lagging", "weak and loaded"],
)
def test_a_walkers_falls_are_halved_with_no_model(go1, effects):
    with closing(InProcessRig(go1, SENSORS.plus(*effects))) as rig:

        def falls(layers):
            episodes = [rig.run_episode(EpisodePlan(seed, 3.0, layers=layers)) for seed in range(4)]
            return sum(episode.outcome is not Outcome.COMPLETED for episode in episodes)

        direct, ours = falls(DIRECT), falls(ON)
    assert direct >= 2 and ours <= direct / 2


@pytest.mark.parametrize("velocity", [(0.6, 0.0, 0.3), (0.0, 0.0, 0.0)])
def test_corrections_add_little_jitter(go1, velocity):
    model = believing(go1, 0.7, Timing(0, 0.0, 0.6))
    direct, ours = (run(go1, WORN, each, model, velocity=velocity)[0] for each in (DIRECT, ON))
    assert jitter(direct) != jitter(ours) < 1.5 * jitter(direct)


def test_no_command_leaves_the_range_by_more_than_the_action(go1):
    beyond = []
    for layers in (ON, replace(ON, backoff=False)):
        with closing(InProcessRig(go1, SENSORS.plus(fx.MotorGain(gain=0.4)))) as rig:
            rig.use_model(believing(go1, 0.4))
            steps = rig.steps(EpisodePlan(7, 1.5, layers=layers, velocity=(1.0, 0.0, 0.0)))
            commands = np.array([step.command for step in steps])
        beyond.append(np.maximum(commands - go1.upper, go1.lower - commands).max())
    assert beyond[0] < 1e-9 < 0.05 < beyond[1]  # this policy's actions are clipped to the range


@pytest.mark.parametrize(
    ("delay", "lag", "others"),
    [
        (0.0, 0.0, [fx.Backlash(play=0.03)]),
        (0.012, 0.0, [fx.Friction(dry=0.25)]),
        (0.008, 0.03, [fx.MotorNoise(effort=1.0)]),
    ],
)
def test_delay_and_lag_are_told_apart_in_closed_loop(go1, delay, lag, others):
    gap = SENSORS.plus(fx.Delay(seconds=delay), fx.Lag(time_constant=lag), *others)
    timing = fit_floating(go1, to_segments(run(go1, gap, DIRECT, seconds=4.0)[0].log, go1)).timing
    assert timing.delay_time(go1.period) == pytest.approx(delay, abs=0.004)
    assert timing.lag == pytest.approx(lag, abs=0.004)


def test_a_worn_robots_delay_plus_lag_is_within_five_milliseconds(go1):
    timing = fit_floating(go1, to_segments(run(go1, WORN, DIRECT, seconds=4.0)[0].log, go1)).timing
    assert timing.seconds(go1.period) == pytest.approx(0.012, abs=0.005)


def test_a_random_torque_does_not_pass_for_weak_motors(go1):
    log = run(go1, SENSORS.plus(fx.MotorNoise(effort=1.2)), DIRECT, seconds=4.0)[0].log
    assert np.exp(fit_floating(go1, to_segments(log, go1)).values[0]) == pytest.approx(1, abs=0.12)


def test_shadow_and_a_model_without_layers_send_directs_commands(hopper):
    gap = Gap().plus(fx.Delay(seconds=0.008), fx.MotorGain(gain=0.8), fx.Gravity(scale=1.2))
    empty = believing(hopper, 0.8, Timing(1), frozenset())
    direct, off = run(hopper, gap, DIRECT, seconds=0.6)
    shadow, report = run(hopper, gap, ADAPT["shadow"], seconds=0.6)
    dropped, why = run(hopper, gap, ON, empty, seconds=0.6)
    np.testing.assert_array_equal(shadow.log.command, direct.log.command)
    np.testing.assert_array_equal(dropped.log.command, direct.log.command)
    assert not np.array_equal(run(hopper, gap, seconds=0.6)[0].log.command, direct.log.command)
    assert off == "off" and why.startswith("off: in training")
    assert float(report.removeprefix("shadow: would change the command by ").split()[0]) > 1


def test_with_no_gap_but_noise_the_commands_are_directs(hopper):
    gap = Gap().plus(fx.SensorNoise(position=2e-4, velocity=0.02))
    direct, ours = (run(hopper, gap, each, seconds=1.5)[0].log.command for each in (DIRECT, ON))
    np.testing.assert_array_equal(ours, direct)


def test_a_wrong_model_is_withdrawn_within_a_second(hopper):
    with closing(InProcessRig(hopper, Gap())) as rig:
        rig.use_model(believing(hopper, 0.7, Timing(2)))
        rig.identifier.on_step = lambda step: rig.identifier.estimate(0)  # and nothing mends it
        last = list(rig.steps(EpisodePlan(7, 0.9)))[-1]
        assert last.restraint.authority == 0
        assert rig.controller.status()["adaptation"].startswith("backing off to 0 %: the model")


@pytest.mark.parametrize(("ticks", "authority"), [(2, 1.0), (50, 0.0)])
def test_an_oscillation_costs_authority_and_a_jolt_does_not(stool, ticks, authority):
    backoff, rng = FloatingBackoff(stool), np.random.default_rng(0)
    for tick in range(100):
        direct = 0.01 * rng.standard_normal(4)
        swing = 0.2 * np.sin(1.5 * tick) * (50 <= tick < 50 + ticks)
        backoff.judge_commands(direct + swing, direct, direct)
    assert backoff.restraint.authority == authority
    assert ("oscillates" in backoff.describe()) == (not authority)


def test_training_tries_the_model_and_stores_a_delay_within_a_tick(hopper, tmp_path):
    gap = Gap().plus(fx.Delay(seconds=0.012), fx.SensorNoise(position=2e-4, velocity=0.02))
    log = run(hopper, gap, seconds=2.2)[0].log
    summary = train_from_logs(hopper, [log], tmp_path / "model", 0, lambda message: None)
    expected = summary["expected_walking"]
    assert expected["direct"]["falls"] > expected["model"]["falls"] == 0
    assert expected["direct"]["jitter"] > expected["model"]["jitter"]
    assert "estimator" in summary["layers"]
    assert summary["delay_s"] == pytest.approx(0.012)
    assert load_model(tmp_path / "model", hopper).timing == Timing(1, 0.0, 0.5)


def test_the_trial_drops_a_layer_that_does_harm(hopper, monkeypatch):
    from nextstate.control.simulator.inversion import Inversion

    segments = to_segments(run(hopper, Gap(), DIRECT, seconds=1.0)[0].log, hopper)
    monkeypatch.setattr(Inversion, "first_guess", lambda self, desired, torque: -desired.action)
    monkeypatch.setattr(Inversion, "command", lambda self, desired, torque, sent: -desired.action)
    layers, walking = try_floating_model(hopper, believing(hopper, 0.95), segments, 0)
    assert layers == {"estimator"}
    assert walking["model"] == walking["direct"]
