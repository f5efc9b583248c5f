import numpy as np
import pytest

from nextstate.core.errors import InputError
from nextstate.safety.inputs.objects import ObjectFeed

POSE = np.array([0.1, 0.2, 0.3, 0, 0, 0, 1.0])


@pytest.fixture
def feed(write_gantry):
    cup = {"name": "cup", "sphere": 0.02, "position": [1, 0, 0], "topic": "cup"}
    return ObjectFeed(write_gantry({"objects": [cup]}, mounting={"rpy": [0, 0, np.pi / 2]}))


def test_a_pose_is_as_old_as_its_stamp_or_its_message(feed):
    assert feed.rows(100.0, 5.0)[0, :3] == pytest.approx([1, 0, 0])
    assert "'cup' is stale" in feed.problem()
    feed.add(0, POSE, "", 99.9, 5.0)
    assert feed.rows(100.0, 5.01)[0] == pytest.approx([*POSE, 0.1])
    assert feed.problem() is None
    for now in (6.0, 6.3):  # stamped on a clock that is ahead, and then repeated
        feed.add(0, POSE, "world", 1e9, now)
    assert feed.rows(101.0, 6.4)[0, 7] == pytest.approx(0.4)


def test_a_pose_in_a_fixed_link_is_turned_into_the_scene(feed):
    feed.add(0, POSE, "base", 1.0, 1.0)
    assert feed.rows(1.0, 1.0)[0, :7] == pytest.approx([-0.2, 0.1, 0.3, 0, 0, 0.5**0.5, 0.5**0.5])


@pytest.mark.parametrize(
    ("pose", "frame", "message"),
    [
        (POSE, "camera", "'camera' is no fixed link. Accepted: world, .*base"),
        (POSE, "z_link", "no fixed link"),
        (POSE * [np.nan, 1, 1, 1, 1, 1, 1], "", "position is not finite"),
        (POSE * [1e3, 1e3, 1e3, 1, 1, 1, 1], "", "not in metres"),
        (POSE * 0, "", "quaternion"),
    ],
)
def test_an_unusable_pose_is_refused_and_is_no_sign_of_life(feed, pose, frame, message):
    with pytest.raises(InputError, match=message):
        feed.add(0, pose, frame, 1.0, 1.0)
    assert feed.rows(1.0, 1.0)[0, 7] > 100
