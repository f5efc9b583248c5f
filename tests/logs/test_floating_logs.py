"""A floating base in our bags, in other people's, and in tables."""

from contextlib import closing

import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from nextstate.core.errors import InputError
from nextstate.core.ticks import DIRECT, EpisodePlan
from nextstate.learning.logged_base import with_estimated_base
from nextstate.logs.reading import read_log
from nextstate.logs.segments import to_segments
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps.effects import Push
from nextstate.sim.gaps.gap import Gap

STORE = get_typestore(Stores.ROS2_JAZZY)
NAMES = "x y z qx qy qz qw vx vy vz wx wy wz".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def measured(write_stool):
    return write_stool(base={"state": "odom"})


@pytest.fixture(scope="module")
def run(measured, tmp_path_factory):
    """An episode that rocks the stool: its bag, and its log as the loop saw it."""
    bag, plan = tmp_path_factory.mktemp("run") / "bag", EpisodePlan(duration=0.6, layers=DIRECT)
    with closing(InProcessRig(measured, Gap(effects=[Push(force=(5, 43, 0))]))) as rig:
        rig.run_episode(plan, bag)
        return bag, rig.run_episode(plan).log


def messages(bag):
    with AnyReader([bag]) as reader:
        return [(c, time, reader.deserialize(raw, c.msgtype)) for c, time, raw in reader.messages()]


def test_our_bag_gives_the_base_back(run, measured):
    bag, seen = run
    for robot in (measured, None):
        log = read_log(bag, robot)
        np.testing.assert_allclose(log.base, seen.base, atol=1e-12)
        np.testing.assert_array_equal(log.imu, seen.imu)
    np.testing.assert_array_equal(to_segments(log, measured)[0].base, log.base)


def test_another_library_finds_the_twist_in_the_bases_frame(run):
    bag, seen = run
    odometry = [m for c, _, m in messages(bag) if c.topic == "/odom"][-1]
    linear, turn = odometry.twist.twist.linear, Rotation.from_quat(seen.base[-1, 3:7])
    assert (odometry.child_frame_id, turn.magnitude() > 0.05) == ("seat", True)
    np.testing.assert_allclose(turn.apply([linear.x, linear.y, linear.z]), seen.base[-1, 7:10])


def test_another_recorders_odometry_is_interpolated_by_its_stamps(run, measured, stool, tmp_path):
    bag, seen = run
    topics = {"/command": "/forward_effort_controller/commands"}
    with Writer(tmp_path / "theirs", version=8) as writer:
        made = {}
        for theirs, time, message in messages(bag):
            is_odometry, tick = theirs.topic == "/odom", round(time / 2e7)
            if is_odometry and tick % 2:
                continue
            if is_odometry and tick % 4:
                for axis in "xyzw":
                    orientation = message.pose.pose.orientation
                    setattr(orientation, axis, -getattr(orientation, axis))
            name = "/dog" + topics.get(theirs.topic, theirs.topic)
            if name not in made:
                made[name] = writer.add_connection(name, theirs.msgtype, typestore=STORE)
            late = 10**9 + 30_000_000 * is_odometry
            writer.write(made[name], time + late, STORE.serialize_cdr(message, theirs.msgtype))
    base = to_segments(read_log(tmp_path / "theirs", measured), measured)[0].base
    np.testing.assert_allclose(base[::2, :3], seen.base[: len(base) : 2, :3])
    apart = Rotation.from_quat(base[:, 3:7]).inv() * Rotation.from_quat(seen.base[: len(base), 3:7])
    assert apart.magnitude().max() < 0.005
    without = read_log(tmp_path / "theirs", stool)
    assert without.base is None
    estimated = to_segments(with_estimated_base(without, stool), stool)[0].base
    np.testing.assert_allclose(estimated[: len(base), 2], base[:, 2], atol=0.005)
    assert np.ptp(base[:, 2]) > 0.015


def write_table(path, names=NAMES):
    """Facing along y at 100 Hz, and walking forward at 1 m/s."""
    joints = [f"{joint}.{field}" for joint in "abcd" for field in ("position", "command")]
    lines = [",".join(["time", *joints, *(f"base.{name}" for name in names)])]
    for time in np.arange(50) / 100:
        base = [0, time, 0.3, 0, 0, 0.707, 0.707, 1, 0, 0, 0, 0, 0][: len(names)]
        lines.append(",".join(map(str, [time, *[time] * 8, *base])))
    path.write_text("\n".join(lines))
    return path


def test_a_tables_base_is_resampled_and_turned_into_the_worlds_frame(stool, tmp_path):
    (segment,) = to_segments(read_log(write_table(tmp_path / "walk.csv"), stool), stool)
    np.testing.assert_allclose(segment.base[:, 1], segment.time, atol=1e-12)
    np.testing.assert_allclose(segment.base[:, 7:10] - [0, 1, 0], 0, atol=1e-12)


def test_a_table_without_the_whole_base_is_refused_by_name(stool, tmp_path):
    log = read_log(write_table(tmp_path / "walk.csv", NAMES[:-1]), stool)
    with pytest.raises(InputError, match=r"lacks the floating base.*base\.wz"):
        to_segments(log, stool)
    with pytest.raises(InputError, match=r"base\.x \[mm\].*Accepted: m"):
        read_log(write_table(tmp_path / "mm.csv", ["x [mm]", *NAMES[1:]]), stool)
