"""Joint states with the habits of real drivers."""

import math

import numpy as np
import pytest

from nextstate.robot.robot import Robot
from nextstate.safety.inputs.joint_states import JointStateAssembler, TickPacer

POSE = np.linspace(0.1, 0.7, 7)


def feed(assembler, robot, stamp, now, position=POSE, velocity=()):
    return assembler.add(stamp, robot.joints, position, velocity, [], now)


def test_any_order_with_extra_joints(iiwa):
    assembler = JointStateAssembler(iiwa)
    assert assembler.take(0) is None
    assert not assembler.add(1.0, ["finger"], [9.0], [9.0], [9.0], 5.0)
    names, values = ["finger", *iiwa.joints[::-1]], [9.0, *POSE[::-1]]
    assert assembler.add(1.0, names, values, values, values, 5.0)
    measurement = assembler.take(3)
    assert (measurement.tick, measurement.stamp) == (3, 1.0)
    for found in (measurement.state.position, measurement.state.velocity, measurement.effort):
        np.testing.assert_array_equal(found, POSE)


def test_split_over_publishers_with_their_own_clocks(iiwa):
    assembler = JointStateAssembler(iiwa)
    for k in range(4):
        time, pose = k / 100, POSE + 0.5 * k / 100
        assert not assembler.add(10 + time, iiwa.joints[:4], pose[:4], [0.5] * 4, [], time)
        assert assembler.missing == list(iiwa.joints[4:])
        assert assembler.add(900 + time, iiwa.joints[4:], pose[4:], [], [], time) == (k > 0)
    assert assembler.take(0).stamp == pytest.approx(10.03)
    np.testing.assert_allclose(assembler.take(0).state.velocity, 0.5)


@pytest.mark.parametrize("position", [[], POSE[:3], [math.nan, *POSE[1:]], [math.inf] * 7])
def test_a_state_needs_every_position(iiwa, position):
    assembler = JointStateAssembler(iiwa)
    assert not any(feed(assembler, iiwa, 1 + k, k, position, POSE) for k in range(3))
    assert feed(assembler, iiwa, 4.0, 3.0, POSE, POSE)


@pytest.mark.parametrize("velocity", [[], [math.nan] * 7])
def test_velocity_is_differenced_over_a_tick(iiwa, velocity):
    assembler = JointStateAssembler(iiwa)
    for k in range(50):  # 1 kHz, from an encoder whose steps take two samples
        feed(assembler, iiwa, 1 + k / 1000, k / 1000, POSE + k // 2 * 0.002, velocity)
    np.testing.assert_allclose(assembler.take(0).state.velocity, 1.0, rtol=0.01)
    assert assembler.take(0).effort is None


def test_copies_and_late_messages_are_no_news(iiwa):
    assembler = JointStateAssembler(iiwa)
    assert feed(assembler, iiwa, 1.0, 0.0, POSE, POSE)
    assert not feed(assembler, iiwa, 1.0, 0.01, POSE, POSE)
    assert not feed(assembler, iiwa, 0.99, 0.02, POSE + 1, POSE)
    np.testing.assert_array_equal(assembler.take(0).state.position, POSE)


CLOCKS = {
    "unstamped": lambda t: 0.0,
    "not a number": lambda t: math.nan,
    "coarse": lambda t: 5 + math.floor(t * 50 + 1e-6) / 50,
    "stuck": lambda t: 5.0,
    "set back": lambda t: 100 + t - 50 * (t > 0.5),
    "set forward": lambda t: 100 + t + 3600 * (t > 0.5),
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_time_runs_evenly_whatever_the_stamps_do(iiwa, clock):
    assembler, taken = JointStateAssembler(iiwa), []
    for time in np.arange(200) / 200:
        if feed(assembler, iiwa, CLOCKS[clock](time), 77 + time, POSE + time):
            taken.append(assembler.take(0))
    assert len(taken) == 199
    np.testing.assert_allclose(np.diff([m.stamp for m in taken]), 0.005, rtol=1e-3)
    np.testing.assert_allclose([m.state.velocity for m in taken[2:]], 1.0, rtol=1e-3)


def test_healthy_stamps_survive_pauses_and_bursts(iiwa):
    assembler = JointStateAssembler(iiwa)
    for stamp, now in [(0.0, 9.0), (0.01, 9.01), (0.02, 9.5), (0.5, 9.501), (0.51, 60), (0.52, 60)]:
        assert feed(assembler, iiwa, stamp, now, POSE, POSE)
        assert assembler.take(0).stamp == stamp


def test_a_joint_without_limits_is_unwrapped(iiwa):
    joints = [joint.model_copy(update={"lower": None, "upper": None}) for joint in iiwa.spec.joints]
    robot = Robot(iiwa.spec.model_copy(update={"joints": joints}), iiwa.description, iiwa.path)
    assembler = JointStateAssembler(robot)
    for time in np.arange(500) / 100:
        feed(assembler, robot, 1 + time, time, (POSE + 3 * time + math.pi) % math.tau - math.pi)
    np.testing.assert_allclose(assembler.take(0).state.position, POSE + 3 * time)


@pytest.mark.parametrize("rate", [50, 100, 125, 200, 250, 333, 500, 1000])
def test_ticks_average_the_robots_rate(iiwa, rate):
    stamps = np.arange(20 * rate) / rate + np.random.default_rng(0).normal(0, 1e-4, 20 * rate)
    pacer = TickPacer(iiwa)
    steps = np.diff([stamp for stamp in stamps if pacer.due(stamp)])
    assert steps.mean() == pytest.approx(1 / min(rate, 100), rel=0.005)
    if rate % 100 == 0:
        assert steps.std() < 3e-4
    assert np.abs(steps - steps.mean()).max() < 1 / rate + 1e-3


def test_ticks_do_not_catch_up_after_a_gap(iiwa):
    pacer = TickPacer(iiwa)
    stamps = [*np.arange(0, 1, 0.002), *np.arange(3, 4, 0.002)]
    assert np.diff([stamp for stamp in stamps if pacer.due(stamp)]).min() > 0.009
