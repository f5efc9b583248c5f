"""Late messages beside clock jumps, and nodes that have bridged different jumps."""

import numpy as np
import pytest

from nextstate.core.ticks import Measurement, Mode, Proposal, State
from nextstate.safety.inputs.joint_states import JointStateAssembler
from nextstate.safety.inputs.pairing import SensorSynchroniser
from nextstate.safety.monitor import Monitor


def accepted(robot, messages):
    """From stamps with their times of arrival, the stamps of the states that come out."""
    assembler, pose = JointStateAssembler(robot), robot.home
    return [
        assembler.stamp
        for stamp, now in messages
        if assembler.add(stamp, robot.joints, pose + stamp, pose, [], now)
    ]


@pytest.mark.parametrize("ages", [[0.08], [0.5], [0.2, 0.19, 0.18]])
def test_stragglers_are_not_taken_for_the_present(iiwa, ages):
    fresh = [(5 + k / 100, k / 100) for k in range(20)]
    late = [(5.09 - age, 0.092) for age in ages]
    assert accepted(iiwa, fresh[:10] + late + fresh[10:]) == [stamp for stamp, _ in fresh]


@pytest.mark.parametrize("jump", [0.065, 0.5])
def test_a_clock_that_is_set_back_a_little_costs_one_state(iiwa, jump):
    stamps = accepted(iiwa, [(5 + k / 100 - jump * (k >= 10), k / 100) for k in range(20)])
    assert stamps == pytest.approx([5 + k / 100 for k in range(20) if k != 10])


def test_an_overtaken_imu_reading_is_not_the_latest_unless_its_clock_stays_back():
    paired = []
    synchroniser = SensorSynchroniser(
        ["imu"], 0.1, lambda _, readings: paired.append(readings["imu"])
    )
    for stamp, now in [(5.0, 0.0), (4.7, 0.01), (5.02, 0.02), (4.53, 0.03), (4.58, 0.08)]:
        synchroniser.add_reading("imu", stamp, stamp, now)
        synchroniser.add_state(100 + now, "joints", now)
    assert paired == [5.0, 5.0, 5.02, 5.02, 4.58]


@pytest.mark.parametrize("skew", [-3600.0, 0.3, 3600.0])
def test_a_policy_node_with_another_time_can_arm_and_still_goes_stale(iiwa, skew):
    monitor, command = Monitor(iiwa), iiwa.dynamics.gravity(iiwa.home)

    def measured(tick, offset=0.0):
        state = State(iiwa.home + 1e-5 * tick, np.zeros(7))
        return Measurement(tick, 1e4 + tick / 100 + offset, state)

    def run(tick, behind=0):
        monitor.on_measurement(measured(tick), tick / 100)
        theirs = measured(tick - behind, skew)
        return monitor.on_proposal(Proposal(theirs, theirs.state, command), tick / 100).mode

    run(1)
    assert monitor.arm(0.01).ok
    assert {run(tick) for tick in range(2, 30)} == {Mode.RUNNING}
    assert run(30, behind=20) is Mode.FALLBACK
    assert "0.20 s old" in monitor.reason
    monitor.on_measurement(measured(33), 0.33)
    assert monitor.on_timer(0.33).measurement.stamp == pytest.approx(1e4 + 0.33 + skew, abs=1e-6)
