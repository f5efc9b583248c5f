from dataclasses import replace

import numpy as np
import pytest

from nextstate.core.errors import InputError
from nextstate.logs.log import Log
from nextstate.logs.segments import to_segments

SPEED = np.arange(1.0, 8.0)  # rad/s


def swing(robot, rate, seconds=2.0, jitter=0.0):
    """Positions are sin(w t) and commands cos(w t)."""
    count = round(rate * seconds) + 1
    time = (np.arange(count) + np.random.default_rng(0).uniform(0, jitter, count)) / rate
    phase = time[:, None] * SPEED
    return Log("swing", robot.joints, time, np.sin(phase), command=np.cos(phase))


@pytest.mark.parametrize(("rate", "jitter"), [(100, 0), (1000, 0), (487, 0.6), (190, 0.5), (40, 0)])
def test_positions_and_derived_velocities_have_no_lag(iiwa, rate, jitter):
    (segment,) = to_segments(swing(iiwa, rate, jitter=jitter), iiwa)
    phase = segment.time[:, None] * SPEED
    np.testing.assert_allclose(np.diff(segment.time), 0.01)
    np.testing.assert_allclose(segment.position, np.sin(phase), atol=5e-4)
    # One millisecond of lag would miss by 0.049.
    np.testing.assert_allclose(segment.velocity, SPEED * np.cos(phase), atol=0.035)


def test_commands_are_averaged_over_each_tick(iiwa):
    log = swing(iiwa, 500)
    chatter = np.random.default_rng(0).normal(size=log.command.shape)
    (segment,) = to_segments(replace(log, command=chatter), iiwa)
    np.testing.assert_allclose(segment.command, chatter[:-1].reshape(-1, 5, 7).mean(1), atol=1e-9)


def test_effort_stands_in_only_on_effort_robots(iiwa, arm):
    log = swing(iiwa, 500)
    log = replace(log, command=None, effort=log.command)
    (segment,) = to_segments(log, iiwa)
    mid_tick = (segment.time[:, None] + 0.005) * SPEED
    np.testing.assert_allclose(segment.command, np.cos(mid_tick), atol=1e-3)
    with pytest.raises(InputError, match="lacks position commands"):
        to_segments(log, arm(kind="position"))


@pytest.mark.parametrize("rate", [100, 330])
def test_wrapped_angles_and_their_targets_are_unwrapped(arm, rate):
    robot = arm(kind="position")
    time = swing(robot, rate).time
    turning = time[:, None] * SPEED
    position, target = ((angle + np.pi) % (2 * np.pi) - np.pi for angle in (turning, turning + 0.3))
    (segment,) = to_segments(Log("", robot.joints, time, position, command=target), robot)
    np.testing.assert_allclose(segment.velocity - SPEED, 0, atol=1e-6)
    np.testing.assert_allclose(segment.command - segment.position, 0.3, atol=0.04)


def test_brief_faults_are_bridged_and_long_ones_split(iiwa):
    log = swing(iiwa, 500)
    log.position[100] = log.position[300:350] = np.nan
    log.command[600] = np.nan
    log.time[800] = log.time[799]
    spans = [(s.time[0], s.time[-1] + 0.01) for s in to_segments(log, iiwa)]
    np.testing.assert_allclose(spans, [(0, 0.59), (0.7, 1.19), (1.202, 1.992)])


@pytest.mark.parametrize("rate", [100, 500])
def test_joined_recordings_split_at_the_jump(iiwa, rate):
    log = swing(iiwa, rate)
    log.position[rate:, 0] += 0.5
    first, second = to_segments(log, iiwa)
    assert second.time[0] == pytest.approx(1.0)
    assert np.abs(first.velocity[:, 0]).max() < 1.01


def test_joints_are_put_in_the_robots_order(iiwa):
    log = swing(iiwa, 100)
    (segment,) = to_segments(replace(log, joints=log.joints[::-1]), iiwa)
    np.testing.assert_array_equal(segment.command, log.command[:, ::-1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda log: replace(log, command=None), "lacks commands or efforts"),
        (lambda log: replace(log, time=0 * log.time), "time never advances"),
        (lambda log: replace(log, time=1000 * log.time), "too slow"),
        (lambda log: replace(log, time=log.time / 1000), "no 3 ticks in a row"),
        (lambda log: replace(log, position=log.position * np.nan), "have no positions"),
    ],
)
def test_an_unusable_log_says_why(iiwa, change, cause):
    with pytest.raises(InputError, match=f"swing: .*{cause}"):
        to_segments(change(swing(iiwa, 100)), iiwa)
