"""A loaded arm over its table, under the whole loop."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from collision_tools import initialised, rods

from nextstate.core.errors import InputError
from nextstate.core.ticks import DIRECT, EpisodePlan, Outcome
from nextstate.learning.collect import Collector, CollectSettings
from nextstate.learning.journal import Journal
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap


def arm(folder, home):
    return initialised(folder, rods(folder, pivot=0.2, count=1), home=[home])


def loaded(robot, mass):
    return closing(InProcessRig(robot, Gap(effects=[fx.Payload(mass=mass, offset=(0, 0, 0.3))])))


def lowest(positions):
    """The height of the rod's lowest corner."""
    return (0.2 + 0.3 * np.cos(positions) - 0.02 * np.sin(positions)).min()


def go_on(rig, plan, ticks):
    """As on hardware, with no reset."""
    rig.planner.begin(plan)
    return np.array([rig.tick().measurement.state.position for _ in range(ticks)])


def test_an_arm_that_sags_as_it_moves_stops_above_the_table(tmp_path):
    plan = EpisodePlan(seed=1, duration=10.0, layers=DIRECT)
    with loaded(arm(tmp_path, 1.5), 0.5) as rig:
        assert lowest(rig.run_episode(plan).log.position) < 0
        episode = rig.run_episode(replace(plan, stop_when_near=True))
        resting = np.array([rig.tick().measurement.state.position for _ in range(150)])
    assert episode.outcome is Outcome.BLOCKED and "mounting_plane" in episode.obstruction
    assert lowest(episode.log.position) > 0 and lowest(resting) > 0


@pytest.mark.parametrize(("home", "is_safe"), [(2.0, False), (0.3, True)])
def test_corrections_stay_on_where_the_arm_would_sag_into_the_table(tmp_path, home, is_safe):
    robot = initialised(
        tmp_path, rods(tmp_path, pivot=0.2, count=1), home=[home], policy={"amplitude": 0.01}
    )
    direct = EpisodePlan(duration=1.0, layers=DIRECT)
    for is_guarded in (False, True):
        with loaded(robot, 0.5) as rig:
            rig.run_episode(EpisodePlan(duration=4.0))
            positions = go_on(rig, replace(direct, stop_when_near=is_guarded), 150)
        assert (lowest(positions) > 0) == (is_safe or is_guarded)
    assert rig.planner.outcome is (Outcome.COMPLETED if is_safe else Outcome.BLOCKED)
    assert is_safe or "would sag" in rig.planner.obstruction


def test_collect_refuses_a_home_in_the_table(tmp_path):
    robot = initialised(tmp_path, rods(tmp_path, pivot=0.2), home=[1.4, 1.5])
    with (
        loaded(robot, 0.1) as rig,
        closing(Journal(tmp_path / "out", "rods")) as journal,
        pytest.raises(InputError, match="at home, rod2 collides with mounting_plane"),
    ):
        Collector(rig, robot, journal, CollectSettings(), print).run()


def test_such_a_robot_is_still_tried_in_simulation_for_train(tmp_path):
    robot = initialised(tmp_path, rods(tmp_path, pivot=0.2), home=[1.4, 1.5])
    with loaded(robot.without_collisions(), 0.1) as rig:
        episode = rig.run_episode(EpisodePlan(duration=1.0))
    assert episode.outcome is Outcome.COMPLETED and np.ptp(episode.log.reference, 0).max() > 0.05


def test_collect_on_hardware_stops_where_no_way_is_clear(tmp_path, monkeypatch):
    bar = {"name": "bar", "box": [0.02, 1, 0.02], "position": [0, 0, 0.45]}
    robot = initialised(
        tmp_path, rods(tmp_path, pivot=0.2, count=1), scene={"objects": [bar]}, home=[1.0]
    )
    monkeypatch.setattr(robot, "start_pose", lambda seed: np.array([-1.0]))
    with closing(InProcessRig(robot, Gap())) as rig, closing(Journal(tmp_path / "o", "r")) as log:
        rig.resettable = False
        with pytest.raises(InputError, match=r"on the way from this pose, rod1 .* bar.*resume"):
            Collector(rig, robot, log, CollectSettings(), print).run()
        assert rig.target.true_state().position == pytest.approx(-1.0, abs=0.02)
