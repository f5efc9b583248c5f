"""The suite ``terrain``."""

import pytest

from nextstate_benchmarks.suites import Request, terrain
from nextstate_benchmarks.suites.terrain import runs
from nextstate_benchmarks.suites.terrain.cases import TERRAIN_WALKERS, Walker


def test_a_walker_that_is_not_at_hand_is_named():
    result = terrain.run(Request(quick=True, task="go1"))
    assert not result["rows"]
    assert "lacks it: go1" in result["notes"][0]


def test_a_fall_counts_from_the_ground_and_ends_the_reward(monkeypatch):
    monkeypatch.setattr(runs, "DURATION", 2.5)
    easy, hard = TERRAIN_WALKERS[-1], Walker("humanoid", 0.0, 0.0, 0.3, 0.0)
    robot = easy.robot(None)
    (alone,), (stacked,) = (
        runs.walks(robot, easy.gap(robot, "downhill", False), method, [0])
        for method in ("true_base", "direct")
    )
    (tripped,) = runs.walks(robot, hard.gap(robot, "steps", False), "true_base", [0])
    assert (alone.fell, stacked.fell, tripped.fell) == (False, False, True)
    assert tripped.reward < 0.8 * alone.reward
    assert stacked.reward == pytest.approx(alone.reward, rel=0.1)
    assert alone.velocity_error == 0 < stacked.velocity_error
