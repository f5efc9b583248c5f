"""The transfer benchmark's methods and bookkeeping, and learned policies on a fixed base."""

import json
from dataclasses import replace

import numpy as np
import pytest

from nextstate.control.physics import PhysicsLayer
from nextstate.control.regressor.hindsight import Hindsight
from nextstate.core.ticks import DIRECT, EpisodePlan, Measurement, State
from nextstate.robot.robot import Robot
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.transfer.baselines import GaussianAdaptation, OutputErrorControl
from nextstate_benchmarks.suites.transfer.episodes import run_episode
from nextstate_benchmarks.suites.transfer.rigs import Setting, rig_for
from nextstate_benchmarks.suites.transfer.study import (
    METHODS,
    Effort,
    MethodScore,
    Study,
    Yardstick,
    learn,
    setting_for,
)
from nextstate_benchmarks.suites.transfer.summary import summarise
from nextstate_benchmarks.suites.transfer.tasks import SIZES, load_task, target_setting

SMALL = Effort(1, 1, 1, (150,), (400,))


@pytest.fixture(scope="module")
def reacher():
    robot = load_task("reacher", None, None)
    task = robot.spec.task.model_copy(update={"duration": 2.0, "hold_time": 1.0})
    return Robot(robot.spec.model_copy(update={"task": task}), robot.description, robot.path)


@pytest.fixture(scope="module")
def yardstick(reacher):
    return Yardstick.of(reacher, SMALL)


def weakened(robot):
    return Setting(robot, Gap().plus(fx.MotorGain(gain=0.5)), "mujoco")


def score(setting, yardstick, method):
    curve = Study(setting, SMALL, yardstick).run(method).curve
    return curve[max(curve)][0]


def test_the_source_scores_one_and_holding_still_zero(reacher, yardstick):
    assert score(Setting(reacher, Gap(), "mujoco"), yardstick, "direct") == pytest.approx(1.0)
    dead = Setting(reacher, Gap().plus(fx.MotorGain(gain=0.0)), "mujoco")
    assert score(dead, yardstick, "direct") <= 0.0


@pytest.mark.parametrize("method", ["plain", "nextstate", "oracle"])
def test_a_method_wins_back_most_of_what_weak_motors_lose(reacher, yardstick, method):
    lost = 1 - score(weakened(reacher), yardstick, "direct")
    assert lost > 0.05
    assert abs(1 - score(weakened(reacher), yardstick, method)) < 0.5 * lost


@pytest.mark.parametrize("kind", [OutputErrorControl, GaussianAdaptation])
def test_an_adaptive_baseline_follows_the_source_more_closely(reacher, yardstick, kind):
    settings = {name: values[0] for name, values in kind.GRID.items()}
    eager = {"share": 1.0} if kind is OutputErrorControl else {"prior": 0.1}
    idle = {"share": 0.0} if kind is OutputErrorControl else {"prior": 1e9}
    misses = []
    for changes in (eager, idle):
        controller = kind(reacher, yardstick.scales, **settings | changes)
        with rig_for(weakened(reacher), controller) as rig:
            steps = run_episode(rig, reacher, EpisodePlan(2, 2.0, layers=DIRECT)).steps[3:]
        apart = [step.measurement.state.velocity - step.reference.velocity for step in steps]
        misses.append(np.abs(apart).mean())
    assert misses[0] < 0.6 * misses[1]


def test_a_learned_policys_lag_is_predicted_through():
    reacher = load_task("reacher", None, None)  # two goals are too few to score this by
    yardstick = Yardstick.of(reacher, SMALL)
    lagging = target_setting(reacher, "lag", replace(SIZES["reacher"], lag=0.04))
    lost = 1 - score(lagging, yardstick, "direct")
    assert abs(1 - score(lagging, yardstick, "nextstate")) < 0.3 * lost


@pytest.mark.parametrize("gap", ["noise", "weak"])
def test_a_random_torque_is_not_taken_for_late_motors(reacher, gap):
    with rig_for(target_setting(reacher, gap, SIZES["reacher"])) as rig:
        list(learn(rig, reacher, 7, (200,)))
        model = rig.identifier.model
    assert model.timing.seconds(reacher.period) <= 0.005


@pytest.mark.parametrize(("task", "share"), [("hopper", 0.5), ("reacher", 0.5), ("iiwa", 1.0)])
def test_only_the_papers_setting_has_strong_motors_and_exact_sensors(task, share):
    robot = load_task(task, None, None)
    paper = target_setting(robot, "noise", SIZES[task])
    for method in METHODS:
        setting, is_paper = setting_for(method, paper), method.endswith("_paper")
        now, is_exact = setting.gap.conditions(setting.robot, 0.0), is_paper or method == "oracle"
        assert setting.robot.max_effort == pytest.approx(robot.max_effort * (is_paper or share))
        assert now.senses_exactly == is_exact == (setting.robot.spec.base.state == "odom")
        assert now.has_exact_imu == (is_exact or not robot.has_free_base)
        assert setting.gap.effects[0] == paper.gap.effects[0]


def test_a_baseline_leads_a_trackers_reference_as_far_as_that_helps(monkeypatch):
    monkeypatch.setattr("nextstate_benchmarks.suites.transfer.study._TRACKING_TIME", 1.5)
    grid = {"share": (1e-6,), "caution": (0.02,), "base": (1,), "shift": (0,)}
    monkeypatch.setattr(OutputErrorControl, "GRID", grid)
    iiwa, leads = load_task("iiwa", None, None), []
    yardstick = Yardstick.of(iiwa, SMALL)
    for delay in (0.0, 0.02):
        setting = Setting(iiwa, Gap().plus(fx.Delay(seconds=delay)), "pybullet")
        leads.append(Study(setting, SMALL, yardstick).run("output_error").tuned["lead"])
    assert leads == [0, 2]


def test_an_end_stop_gives_no_label(reacher):
    labels = []
    for elbow in (-2.0, -3.0):
        hindsight = Hindsight(reacher, PhysicsLayer(reacher))
        state = State(np.array([0.0, elbow]), np.zeros(2))
        hindsight.label(Measurement(0, 0.0, state))
        hindsight.sent(np.array([0.0, -50.0]))
        labels.append(hindsight.label(Measurement(1, reacher.period, state)))
    assert labels[0] is not None and labels[1] is None


def test_the_summary_has_one_row_for_each_figure():
    findings = {
        ("hopper", "weak", "nextstate"): MethodScore({0: [0.2, 0.4], 200: [1.0, 0.8]}),
        ("hopper", "lag", "nextstate"): MethodScore({0: [0.9, 0.9], 200: [1.2, 1.2]}),
        ("hopper", "weak", "plain"): MethodScore({600: [0.1, 0.1], 2000: [0.1, 0.3]}),
        ("hopper", "weak", "gaussian"): MethodScore({0: [0.5, 0.5]}, {"prior": 1.0}),
    }
    result = json.loads(json.dumps(summarise(findings), allow_nan=False))
    rows = {(row["gap"], row["method"], row["metric"]): row["value"] for row in result["rows"]}
    assert len(rows) == len(result["rows"])
    assert rows["mean", "nextstate", "score"] == pytest.approx(1.05)
    assert rows["mean", "nextstate", "score_capped"] == pytest.approx(0.95)
    assert rows["mean", "nextstate", "samples_to_0.8"] == 200
    assert rows["mean", "plain", "samples_short_of_0.8"] == 2000
    first = result["intervals"][0]
    assert (first["low"], first["high"]) == pytest.approx((0.9 - 1.2706, 0.9 + 1.2706), abs=1e-3)
    assert result["curves"][0]["score"] == pytest.approx([0.3, 0.9])
    assert result["tuned"] == [{"task": "hopper", "gap": "weak", "method": "gaussian", "prior": 1}]
