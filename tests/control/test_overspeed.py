"""Corrections must not drive a joint to the speed at which the monitor stops the robot."""

import math

import numpy as np
import pytest

from nextstate.control.regressor.overspeed import OverspeedGuard
from nextstate.core.ticks import EpisodePlan, Layers
from nextstate.policy.motion.path import Points
from nextstate.robot.drafting.robot_file import draft_robot_file
from nextstate.robot.robot import load_robot
from nextstate.runtime.simulation import simulate
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap


def sent(robot, push, speeds, wanted, noise=0.0):
    """Of a push on every joint, for each tick. Speeds are shares of the limit."""
    guard, limit = OverspeedGuard(robot), robot.max_velocity
    known = wanted * limit, noise * limit
    return np.array([guard.limit(push + 0 * limit, each * limit, *known) for each in speeds])


def test_a_push_is_withheld_before_the_limit_and_then_returns(iiwa):
    speeds = np.r_[np.linspace(0.4, 0.9, 8), np.full(200, 0.4)]
    pushes = sent(iiwa, 2.0, speeds, 0.4)
    assert np.all(pushes[0] == 2.0) and np.all(pushes[7] == 0.0)
    assert pushes[-1] == pytest.approx(2.0, rel=0.01)


def test_a_correction_that_brakes_or_carries_a_falling_load_stays(iiwa):
    assert np.all(sent(iiwa, 2.0, np.linspace(0.0, -1.0, 10), 0.0) == 2.0)


def test_a_fast_path_that_is_followed_keeps_its_corrections_under_noise(iiwa):
    speeds = 0.95 + 0.01 * np.random.default_rng(0).standard_normal(300)
    assert sent(iiwa, 2.0, speeds, 0.95, noise=0.01).min() > 1.9


def test_a_light_wrist_that_breaks_away_is_not_stopped(shared_data, tmp_path):
    path = tmp_path / "robot.yaml"
    path.write_text(
        draft_robot_file(str(shared_data / "robots/kinova_gen3/gen3_2f85.urdf"), path).text()
    )
    robot, time = load_robot(path), np.linspace(0, 3, 31)
    poses = np.tile(robot.home, (len(time), 1))
    poses[:, :7] = [0, 0.4, 0, 1.2, 0, 0.8, 0] + 0.25 * (1 - np.cos(2 * np.pi / 3 * time))[:, None]
    noise = fx.SensorNoise(position=2e-5, velocity=2e-3)
    gap = Gap(effects=[fx.Friction(dry=0.5), fx.Delay(seconds=0.015), noise])
    plan = EpisodePlan(0, math.inf, layers=Layers())
    result = simulate(robot, gap, plan, trajectory=Points(time, poses))
    assert result.stopped is None and result.tracking_rms < 0.07  # direct's is 0.108
