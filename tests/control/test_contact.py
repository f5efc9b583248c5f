"""Adaptation against a stiff table, beside the policy alone."""

from dataclasses import replace

import pytest

from nextstate.core.ticks import DIRECT, EpisodePlan, Layers
from nextstate.logs.segments import to_segments
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.safety.arms import draw, with_servos
from nextstate_benchmarks.suites.safety.contact import press, table_task


def test_wiping_presses_little_harder_than_direct_and_a_stop_sheds_that():
    case = replace(draw(1, None), gap=Gap(effects=[fx.SensorNoise(position=2e-5, velocity=2e-3)]))
    direct, ours = (press(case, 0.02, True, layers, None, 1) for layers in (DIRECT, Layers()))
    assert direct.most > 10 and ours.stopped is None
    assert ours.most < direct.most + 30
    assert ours.in_fallback < direct.in_fallback + 8


def test_a_position_robot_wipes_little_harder_than_direct_before_its_lateness_is_known():
    effects = [fx.SensorNoise(position=2e-5, velocity=2e-3), fx.Delay(seconds=0.02)]
    case = with_servos(replace(draw(0, None), gap=Gap(effects=effects)))
    direct, ours = (press(case, 0.02, True, layers, None, 0) for layers in (DIRECT, Layers()))
    assert direct.most > 50 and ours.stopped is None
    assert ours.most < direct.most + 30
    assert ours.in_fallback < direct.in_fallback + 15


@pytest.mark.parametrize(("has_table", "least", "most"), [(False, 7.9, 8.1), (True, 0.0, 4.0)])
def test_a_recorded_press_is_not_trained_on(iiwa, tmp_path, has_table, least, most):
    table, wiping = table_task(iiwa, depth=0.01, wipes=True)
    rig = InProcessRig(iiwa, Gap.model_construct(effects=[table] * has_table), "mujoco")
    log = rig.run_episode(EpisodePlan(2, 8.0, cycle=wiping), tmp_path / "bag").log
    rig.close()
    assert least < max(part.time[-1] for part in to_segments(log, iiwa)) < most


def test_a_load_far_beyond_the_bound_is_carried_once_the_arm_moves(iiwa):
    rig = InProcessRig(iiwa, Gap(effects=[fx.Payload(mass=5.0, start=1.0)]))
    *_, last = rig.steps(EpisodePlan(2, 6.0))
    rig.close()
    assert last.measurement.state.position == pytest.approx(last.reference.position, abs=0.005)
