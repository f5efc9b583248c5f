"""The base's estimate, the simulator's floor and the torque balance, off the flat floor."""

from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest

from nextstate.core.ticks import Measurement
from nextstate.estimation.base.estimator import BaseEstimator
from nextstate.estimation.base.ground_balances import GroundBalances
from nextstate.estimation.base.odometry import GroundedOdometry
from nextstate.policy.learned.goals import Goal
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.robot.robot import load_robot
from nextstate.sim.engine import Drive, make_engine
from nextstate.sim.floating.balance import Balances
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target
from nextstate.sim.gaps.terrain import RoughGround, Slope
from nextstate_benchmarks.playground_go1 import import_go1

GROUNDS = {
    "flat": [],
    "slope": [Slope(angle=0.2)],
    "rough": [RoughGround(height=0.04)],
    "gentle slope": [Slope(angle=-0.03)],
    "more gravity": [fx.Gravity(scale=2.5)],
}
NOISE = [fx.ImuError(orientation=0.002, acceleration=0.05), fx.SensorNoise(position=5e-4)]


class Tick(NamedTuple):
    measurement: Measurement  # with exact odometry
    height: float  # above the ground
    command: np.ndarray


@pytest.fixture(scope="module")
def go1(shared_data, tmp_path_factory):
    return import_go1(shared_data, tmp_path_factory.mktemp("go1") / "robot")


@cache
def walk(robot, ground):
    policy, ticks = LearnedPolicy(robot), []
    gap = Gap(effects=[*NOISE, *GROUNDS[ground]])
    with closing(Target(make_engine("mujoco", robot), gap)) as target:
        for tick in range(round(3.5 / robot.period)):
            time, state = tick * robot.period, target.measure()
            position = state.base.position - np.array([0, 0, target.ground_level()])
            seen = replace(state, base=replace(state.base, position=position))
            command = policy.act(seen, Goal(time, np.array([0.7, 0, 0]), np.zeros(3)))
            ticks.append(
                Tick(Measurement(tick, time, state, imu=target.imu()), position[2], command)
            )
            target.step(command)
    return ticks


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("ground", ["slope", "rough"])
def test_climbing_does_not_pass_for_an_error_of_velocity(go1, ground):
    estimator, ticks = BaseEstimator(go1), walk(go1, ground)
    bases = [estimator.complete(tick.measurement).state.base for tick in ticks]
    rising = [tick.measurement.state.base.velocity[2] for tick in ticks]
    assert rms(np.array([base.velocity[2] for base in bases]) - rising) < 0.045
    heights = np.array([base.position[2] for base in bases])
    assert np.abs(heights - [tick.height for tick in ticks]).max() < 0.1


@pytest.mark.parametrize("source", [BaseEstimator, GroundedOdometry])
def test_a_simulator_predicts_the_joints_on_a_slope_in_the_local_floors_frame(go1, source):
    source, engine, misses = source(go1), make_engine("mujoco", go1), []
    for now, then in pairwise(walk(go1, "slope")):
        state, floor = source.complete(now.measurement).state, source.floor
        if floor and now.measurement.stamp > 1.5:
            assert floor.out_of(floor.into(state)).base.row() == pytest.approx(state.base.row())
            for start in (state, floor.into(state)):
                engine.set_state(start)
                engine.drive(Drive(now.command))
                misses.append(engine.read_state().velocity - then.measurement.state.velocity)
    assert len(misses) > 150
    assert rms(misses[1::2]) < 0.25 * rms(misses[::2])


@pytest.mark.parametrize(("ground", "most"), [("flat", 1.0), ("slope", 0.3)])
def test_a_foot_on_higher_ground_does_not_pass_for_a_weak_motor(go1, ground, most):
    estimator, ticks, errors = BaseEstimator(go1), walk(go1, ground), []
    states = [estimator.complete(tick.measurement).state for tick in ticks]
    for balances in (Balances(go1), GroundBalances(go1)):
        for tick, ends in zip(ticks, pairwise(states), strict=False):
            balance = balances.over(*ends)
            torque = go1.servo.gain * tick.command - balance.restoring
            errors.append(balance.errors(np.clip(torque, -go1.max_effort, go1.max_effort)))
    on_a_plane, on_the_ground = np.split(np.array(errors), 2)
    assert rms(on_the_ground) <= most * rms(on_a_plane)
    assert np.array_equal(on_the_ground, on_a_plane) == (ground == "flat")


@pytest.mark.parametrize("name", ["hopper", "humanoid"])
def test_odometry_counts_from_the_ground_under_the_feet(name):
    robot = load_robot(name)
    odometry, ticks = GroundedOdometry(robot), walk(robot, "gentle slope")
    heights = [odometry.complete(tick.measurement).state.base.position[2] for tick in ticks]
    true, given = np.transpose([(t.height, t.measurement.state.base.position[2]) for t in ticks])
    assert true[-1] - given[-1] > 0.12
    assert rms(heights - true) < 0.4 * rms(given - true)  # in a leap, it counts from the take-off


@pytest.mark.parametrize(("ground", "most"), [("flat", 0.0), ("more gravity", 0.005)])
@pytest.mark.parametrize("name", ["hopper", "humanoid", "half_cheetah"])
def test_odometry_on_a_flat_floor_is_left_as_it_is(name, ground, most):
    robot = load_robot(name)
    odometry = GroundedOdometry(robot)
    for measurement, *_ in walk(robot, ground):
        if robot.scene.has_fallen(measurement.state.base):
            break
        change = odometry.complete(measurement).state.base.row() - measurement.state.base.row()
        assert np.abs(change).max() <= most
    assert measurement.tick > 3


def test_odometry_recovers_from_a_damaged_reading():
    robot = load_robot("humanoid")
    odometry, ticks = GroundedOdometry(robot), walk(robot, "gentle slope")
    for measurement, *_ in ticks:
        if measurement.tick % 40 == 20:
            state = replace(measurement.state, position=np.nan * robot.home)
            measurement = replace(measurement, state=state)
        height = odometry.complete(measurement).state.base.position[2]
    assert height == pytest.approx(ticks[-1].height, abs=0.05)
