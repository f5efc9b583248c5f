from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nextstate.core.ticks import DIRECT, EpisodePlan, Measurement, Mode, Outcome, State, Step
from nextstate.policy.planner import Planner
from nextstate.policy.tracking.task import Approach, random_sines
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.safety.rig import Driver, HardwareRig


@pytest.mark.parametrize("seed", range(5))
def test_the_task_starts_in_place_and_is_smooth_and_within_limits(iiwa, seed):
    rng = np.random.default_rng(seed)
    start = State(rng.uniform(0.9 * iiwa.lower, 0.9 * iiwa.upper), rng.uniform(-0.5, 0.5, 7))
    path, times = Approach(start, random_sines(iiwa, seed), iiwa), np.arange(0, 12, 0.004)
    points = [path.at(time) for time in times]
    position, velocity, acceleration = (
        np.array([getattr(point, name) for point in points])
        for name in ("position", "velocity", "acceleration")
    )
    np.testing.assert_allclose([position[0], velocity[0]], [start.position, start.velocity])
    np.testing.assert_allclose(
        np.gradient(position, times, axis=0)[1:-1], velocity[1:-1], atol=1e-3
    )
    np.testing.assert_allclose(
        np.gradient(velocity, times, axis=0)[1:-1], acceleration[1:-1], atol=0.02
    )
    assert (position > iiwa.lower).all() and (position < iiwa.upper).all()
    assert (np.abs(velocity) < 0.75 * iiwa.max_velocity).all()


def desires(robot, plan, mode=Mode.RUNNING, ticks=500):
    """What the planner wants of a robot that never leaves home."""
    with closing(make_engine("pybullet", robot)) as source:
        planner, wanted = Planner(source, plan), []
        for tick in range(ticks):
            measurement = Measurement(tick, 0.01 * tick, State(robot.home, np.zeros(7)))
            wanted.append(planner.desire(measurement))
            planner.on_step(Step(measurement, mode, None))
    return wanted


def test_the_source_is_stepped_from_the_measured_state_and_never_runs_free(iiwa):
    wanted = desires(iiwa, EpisodePlan(0))
    assert max(np.abs(each.reference.position - iiwa.home).max() for each in wanted) > 0.3
    assert max(np.abs(each.next.position - iiwa.home).max() for each in wanted) < 0.01


def test_the_task_waits_for_arming(iiwa):
    for each in desires(iiwa, EpisodePlan(0), Mode.DISARMED, 50):
        np.testing.assert_array_equal(each.reference.position, iiwa.home)


def test_exploration_is_bounded_and_on_some_ticks_only(iiwa):
    plain, noisy = (desires(iiwa, EpisodePlan(0, exploration=share)) for share in (0, 1))
    noise = np.array([a.action - b.action for a, b in zip(noisy, plain, strict=True)])
    bound = iiwa.spec.adaptation.exploration * iiwa.inertia
    assert 0.9 < np.abs(noise / bound).max() <= 1
    assert noise.any(1).mean() == pytest.approx(iiwa.spec.adaptation.exploration_share, abs=0.06)


@pytest.mark.parametrize(("mass", "outcome"), [(0.1, Outcome.COMPLETED), (3.5, Outcome.STRAYED)])
def test_an_episode_ends_early_when_the_robot_strays(iiwa, mass, outcome):
    with closing(
        InProcessRig(iiwa, Gap(effects=[fx.Payload(mass=mass, start=1.0, offset=(0.1, 0, 0.1))]))
    ) as rig:
        episode = rig.run_episode(EpisodePlan(0, 3.0, stop_on_stray=True, layers=DIRECT))
    assert episode.outcome is outcome
    assert (episode.log.time[-1] < 2.5) == (outcome is Outcome.STRAYED)


def test_an_arm_that_sagged_under_direct_does_not_stray_as_its_corrections_return(iiwa):
    gap = Gap(effects=[fx.Payload(mass=2.0, offset=(0, 0, 0.08)), fx.MotorGain(gain=0.85)])
    plan, outcomes = EpisodePlan(1, 3.0, stop_on_stray=True), []
    with closing(HardwareRig(iiwa, gap, Driver.of(iiwa), 0, iiwa.home)) as rig:
        assert rig.arm().ok
        for each in (plan, replace(plan, layers=DIRECT), plan):
            rig.planner.begin(each)
            rig.run(4.0, lambda: rig.planner.outcome)
            outcomes.append(rig.planner.outcome)
            rig.run(1.0)
    assert outcomes == [Outcome.COMPLETED, Outcome.STRAYED, Outcome.COMPLETED]
