import pytest

from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.robot.robot import load_robot
from nextstate_benchmarks.suites.contact import sweep
from nextstate_benchmarks.suites.contact.peg import figures
from nextstate_benchmarks.suites.contact.peg_randomised import randomised_robot
from nextstate_benchmarks.suites.contact.peg_trials import Attempt


def test_forces_count_failures_too_and_times_do_not():
    made = [Attempt(True, 4.0, 20.0, 70.0, False)] * 95 + [Attempt(False, 15, 35, 90, True)] * 5
    found = figures(made)
    assert (found["success_rate"], found["peak_force"], found["seconds"]) == (0.95, 35, 4)
    assert found["success_rate_low"] == pytest.approx(0.888, abs=1e-3)


def test_the_randomised_policy_fits_its_robot():
    assert LearnedPolicy(randomised_robot()).observations.size == 22


def test_the_sweep_changes_the_peg_and_not_the_hole(tmp_path):
    robot = load_robot("peg")
    scene = sweep._with_peg(robot, 0.1, tmp_path).surroundings
    assert scene.tool.parts[0].box == pytest.approx((0.0204, 0.0204, 0.08))
    assert scene.objects == robot.surroundings.objects
