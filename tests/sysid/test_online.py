from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from nextstate.core.ticks import EpisodePlan, Mode, Outcome
from nextstate.learning.scoring import tracking_errors
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sysid.online.identifier import Identifier
from nextstate.sysid.online.rls import GaussianEstimate

NOISE = fx.SensorNoise(position=1e-4, velocity=5e-3)


def test_recursive_least_squares_equals_the_batch_solution():
    rng = np.random.default_rng(0)
    design, measured, variance = rng.normal(size=(60, 5)), 0.4 * rng.normal(size=60), 0.2
    rls = GaussianEstimate(np.zeros(5), 4 * np.eye(5))
    for rows in np.split(np.arange(60), 20):
        rls = rls.updated(design[rows], measured[rows] - design[rows] @ rls.values, variance)
    covariance = np.linalg.inv(design.T @ design / 0.2 + np.eye(5) / 4)
    np.testing.assert_allclose(rls.covariance, covariance, atol=1e-12)
    np.testing.assert_allclose(rls.values, covariance @ design.T @ measured / 0.2, atol=1e-10)
    spread = 4 * design @ design.T + 0.2 * np.eye(60)
    log_probability = multivariate_normal(cov=spread).logpdf(measured)
    assert rls.cost == pytest.approx(-2 * log_probability - 60 * np.log(2 * np.pi))


@pytest.fixture(scope="module")
def run(iiwa):
    """Steps and estimates while 2 kg are picked up at 5 s."""
    gap = Gap(effects=[NOISE, fx.Delay(seconds=0.02), fx.Payload(mass=2.0, start=5.0)])
    with closing(InProcessRig(iiwa, gap)) as rig:
        pairs = [(s, rig.identifier.estimate(0)) for s in rig.steps(EpisodePlan(1, 6.5))]
        return *zip(*pairs, strict=True), rig.identifier.physics.names.index("payload.m")


def test_a_payload_is_weighed_within_a_second(run):
    _, estimates, mass = run
    before, after = estimates[499], estimates[599]
    assert abs(before.values[mass]) < 2 * before.deviations[mass] < 0.9
    assert after.values[mass] - before.values[mass] == pytest.approx(2.0, rel=0.1)
    assert estimates[499].deviations[mass] < estimates[0].deviations[mass] / 5


def test_a_weak_motor_is_not_taken_for_a_payload(iiwa):
    gap = Gap(effects=[NOISE, fx.MotorGain(gain={"lbr_iiwa_joint_2": 0.7}, start=5.0)])
    with closing(InProcessRig(iiwa, gap)) as rig:
        values = [rig.identifier.estimate(0).values for _ in rig.steps(EpisodePlan(1, 7.5))]
        physics, change = rig.identifier.physics, values[-1] - values[499]
    assert change[physics.weakness][1] == pytest.approx(1 / 0.7 - 1, abs=0.06)
    assert abs(change[physics.payload][0]) < 0.3


@pytest.mark.parametrize("force", [(0, 50, 50), (0, 0, -60)])
def test_a_knock_does_not_derail_the_estimate(iiwa, force):
    gap = Gap(effects=[NOISE, fx.Delay(seconds=0.02), fx.Push(force=force, start=4.0, end=4.2)])
    with closing(InProcessRig(iiwa, gap)) as rig:
        episode = rig.run_episode(EpisodePlan(2, 6.0))
        values, physics = rig.identifier.estimate(0).values, rig.identifier.physics
    assert episode.outcome is Outcome.COMPLETED
    assert np.abs(tracking_errors(episode.log, 5.5)).max() < 0.01
    assert abs(values[physics.payload][0]) < 0.7 and np.abs(values[physics.weakness]).max() < 0.3


def test_delay_is_found_online_to_within_a_tick(run):
    timing = run[1][499].timing
    assert 0.01 * timing.delay + timing.lag == pytest.approx(0.02, abs=0.009)


def test_nothing_is_learned_out_of_control(iiwa, run):
    identifier = Identifier(iiwa)
    for step in run[0][500:]:
        identifier.on_step(replace(step, mode=Mode.FALLBACK))
    assert not identifier.estimate(0).values.any()


def test_the_estimate_does_not_drift_at_rest(iiwa):
    gap = Gap(effects=[NOISE, fx.Payload(mass=2.0), fx.Friction(dry=0.5)])
    with closing(InProcessRig(iiwa, gap)) as rig:
        for _ in rig.steps(EpisodePlan(1, 3.0)):
            pass
        for _ in range(200):  # the episode is over, and the arm comes to rest
            rig.tick()
        before = rig.identifier.estimate(0)
        speeds = [rig.tick().measurement.state.velocity for _ in range(1000)]
        after = rig.identifier.estimate(0)
    assert before.values.any()
    np.testing.assert_array_equal(after.values, before.values)
    np.testing.assert_array_equal(after.deviations, before.deviations)
    assert np.std(speeds, axis=0).max() < 0.02  # nor does friction compensation make it hunt
