import hashlib
import shutil
import sqlite3
import struct

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from nextstate.core.errors import InputError
from nextstate.logs import blocks
from nextstate.logs.bags import scan
from nextstate.logs.reading import read_all, read_log

COMMANDS = "/forward_effort_controller/commands"
TIME = 5 + np.arange(40) / 100
POSITION = np.sin(TIME[:, None] + np.arange(7))
FORMS = [
    ("mcap", None),
    ("mcap", "STORAGE"),
    ("mcap", "FILE"),
    ("sqlite3", None),
    ("sqlite3", "FILE"),
    ("sqlite3", "MESSAGE"),
    ("ros1", None),
    ("ros1", "BZ2"),
    ("ros1", "LZ4"),
]


def add_states(bag, names, topic="/joint_states", position=POSITION):
    for at, pose in zip(TIME, position, strict=True):
        bag.joint_state(topic, at, names, pose[: len(names)])
    return bag


def fingerprint(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


@pytest.mark.parametrize("seed", range(2 * len(FORMS)))
def test_any_layout_of_joint_states_is_read_by_name(foreign_bag, monkeypatch, seed):
    monkeypatch.setattr(scan, "_BATCH_BYTES", 9000)
    rng = np.random.default_rng(seed)
    storage, compression = FORMS[seed % len(FORMS)]
    bag = foreign_bag(storage == "ros1", little_endian=seed < len(FORMS))
    names = np.array([f"{'é' * rng.integers(5)}joint/{i}" for i in range(rng.integers(1, 8))])
    values = rng.normal(size=(3, len(TIME), len(names)))
    values[2, 1:][rng.random(len(TIME) - 1) < 0.3] = np.nan
    for row, at in enumerate(TIME):
        order = rng.permutation(len(names)) if row else np.arange(len(names))
        sent = [v[row, order] if np.isfinite(v[row]).all() else () for v in values]
        bag.joint_state("/joint_states", at, names[order], *sent, frame="f" * rng.integers(3))
    path = bag.write(storage, compression)
    before = fingerprint(bag.folder)
    log = read_log(path)
    assert (log.joints, log.notes) == (tuple(names), ())
    np.testing.assert_allclose(log.time, TIME)
    np.testing.assert_array_equal([log.position, log.velocity, log.effort], values)
    assert fingerprint(bag.folder) == before


@pytest.mark.parametrize(("storage", "compression"), FORMS)
def test_cut_or_damaged_files_never_crash_the_reader(foreign_bag, iiwa, storage, compression):
    path = add_states(foreign_bag(storage == "ros1"), iiwa.joints).write(storage, compression)
    file = path if path.is_file() else next(p for p in path.iterdir() if p.suffix != ".yaml")
    whole, rng = file.read_bytes(), np.random.default_rng(0)
    for size in rng.integers(len(whole), size=15):
        file.write_bytes(whole[:size])
        log = read_all(file).log
        if log:
            np.testing.assert_array_equal(log.position, POSITION[: len(log.time)])
    for _ in range(40):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(len(whole), size=8)] = rng.integers(256, size=8)
        file.write_bytes(damaged.tobytes())
        try:
            assert read_all(file).messages <= 2 * len(TIME)
        except InputError as error:
            assert file.name in str(error)


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
def test_most_of_a_bag_survives_a_cut_near_its_end(foreign_bag, iiwa, storage):
    bag = foreign_bag(storage == "ros1")
    for row in range(400):
        bag.joint_state("/joint_states", 1 + row, iiwa.joints, np.full(7, row))
    path = bag.write(storage)
    file = path if path.is_file() else next(p for p in path.iterdir() if p.suffix != ".yaml")
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    log = read_log(path)
    assert 200 < len(log.time) < 400
    np.testing.assert_array_equal(log.position[:, 0], np.arange(len(log.time)))
    assert "cut short" in log.notes[0]


def test_a_killed_sqlite_recorders_journal_is_read_and_left_alone(foreign_bag, iiwa, tmp_path):
    (file,) = add_states(foreign_bag(), iiwa.joints).write("sqlite3").glob("*.db3")
    recorder = sqlite3.connect(file, isolation_level=None)
    recorder.execute("PRAGMA journal_mode = WAL")
    recorder.execute("INSERT INTO messages SELECT NULL, topic_id, timestamp, data FROM messages")
    killed = shutil.copytree(file.parent, tmp_path / "what? #1")
    recorder.close()
    before = fingerprint(killed)
    assert read_all(killed).messages == 2 * len(TIME)
    assert fingerprint(killed) == before


def test_split_files_come_in_order_and_may_differ_in_compression(foreign_bag, iiwa, tmp_path):
    (file,) = add_states(foreign_bag(), iiwa.joints).write().glob("*.mcap")
    with file.open("rb") as stream:
        messages = list(make_reader(stream).iter_messages())
    (tmp_path / "split").mkdir()
    for part in range(20):
        compression = list(CompressionType)[part % 3]
        name = str(tmp_path / f"split/part_{part}.mcap")
        writer = Writer(name, compression=compression, use_chunking=part > 0)
        writer.start()
        schema = writer.register_schema("sensor_msgs/msg/JointState", "ros2msg", b"")
        channel = writer.register_channel("/joint_states", "cdr", schema)
        for *_, message in messages[2 * part : 2 * part + 2]:
            writer.add_message(channel, 0, message.data, 0)
        writer.finish()
    np.testing.assert_array_equal(read_log(tmp_path / "split").position, POSITION)


def test_unstamped_commands_pair_by_receive_time_in_their_namespace(foreign_bag, iiwa, save):
    bag = foreign_bag()
    for row, at in enumerate(TIME):
        for space, sign in (("/left", 1), ("/right", -1)):
            pose = sign * POSITION[row]
            bag.joint_state(
                f"{space}/joint_states", at, iiwa.joints[::-1], pose[::-1], stamp=at - 4
            )
            if row % 2:
                bag.array(space + COMMANDS, at + 0.002, np.full(7, sign * row))
    path = bag.write()
    with pytest.raises(InputError, match=r"'/left/joint_states', '/right.*topics\.state"):
        read_log(path, iiwa)
    log = read_log(path, iiwa, save("m.yaml", "topics: {state: /right/joint_states}"))
    np.testing.assert_allclose(log.time, TIME - 4)
    np.testing.assert_array_equal(log.position, -POSITION)
    np.testing.assert_array_equal(log.command[:5, 0], [np.nan, -1, -1, -3, -3])


def test_gravity_is_put_back_where_the_robot_adds_it(foreign_bag, arm):
    robot = arm(adds_gravity=True)
    bag = add_states(foreign_bag(), robot.joints, "/kuka/joint_states")
    bag.array(f"/kuka{COMMANDS}", 1.0, np.ones(7))
    path = bag.write()
    gravity = np.array([robot.dynamics.gravity(pose) for pose in POSITION])
    np.testing.assert_allclose(read_log(path, robot).command, 1 + gravity)
    np.testing.assert_array_equal(read_log(path, arm(adds_gravity=False)).command, 1)


@pytest.mark.parametrize("interface", ["trajectory", "joint_state"])
def test_named_commands_are_put_in_the_robots_order(foreign_bag, arm, interface):
    robot = arm(kind="position", topic="arm/goal")
    bag, backward = add_states(foreign_bag(), robot.joints), list(robot.joints[::-1])
    for at, pose in zip(TIME + 0.001, POSITION, strict=True):
        if interface == "trajectory":
            bag.trajectory("/arm/goal", at, backward, [pose[::-1] + 1])
        else:
            bag.joint_state("/arm/goal", at, backward, pose[::-1] + 1, stamp=0)
    path = bag.write()
    np.testing.assert_array_equal(read_log(path, robot).command, POSITION + 1)
    with pytest.raises(InputError, match=r"holds position commands.*kind is effort"):
        read_log(path, arm(topic="arm/goal"))


def test_a_long_trajectory_is_not_taken_for_a_command(foreign_bag, arm):
    robot = arm(kind="position", topic="goal")
    bag = add_states(foreign_bag(), robot.joints)
    bag.trajectory("/goal", 1.0, list(robot.joints), POSITION[:3])
    log = read_log(bag.write(), robot)
    assert log.command is None
    assert "several points" in log.notes[0]


def test_joints_from_two_publishers_are_merged(foreign_bag):
    bag = add_states(foreign_bag(), ["a", "b"])
    bag.joint_state("/joint_states", TIME[1] + 0.001, ["finger"], [0.5])
    log = read_log(bag.write())
    assert log.joints == ("a", "b", "finger")
    np.testing.assert_array_equal(log.position[:4, 2], [np.nan, np.nan, 0.5, 0.5])


@pytest.mark.parametrize("others", [[], ["wheel"]])
def test_a_second_publisher_of_zeros_is_left_out(foreign_bag, iiwa, others):
    bag, names = add_states(foreign_bag(), iiwa.joints), [*iiwa.joints, *others]
    for at in [*TIME + 0.003, *TIME + 0.006]:
        bag.joint_state("/joint_states", at, names, np.zeros(len(names)))
    np.testing.assert_array_equal(read_log(bag.write(), iiwa).position, POSITION)


def test_a_missing_joint_is_named(foreign_bag, iiwa):
    with pytest.raises(InputError, match=f"lacks the joints '{iiwa.joints[6]}'"):
        read_log(add_states(foreign_bag(), iiwa.joints[:6]).write(), iiwa)


def test_a_mapping_renames_and_converts_a_bags_joints(foreign_bag, iiwa, save):
    path = add_states(foreign_bag(), "ABCDEFG", position=np.degrees(POSITION)).write()
    mapping = save("m.yaml", "logged_as: [G, F, E, D, C, B, A]\nposition: {unit: deg}")
    np.testing.assert_allclose(read_log(path, iiwa, mapping).position, POSITION[:, ::-1])


def test_receive_times_replace_stamps_that_were_never_set(foreign_bag):
    bag = foreign_bag()
    for at in TIME:
        bag.joint_state("/joint_states", at, ["a"], [at], stamp=0)
    np.testing.assert_allclose(read_log(bag.write()).time, TIME)


@pytest.mark.parametrize(
    "text", ["", "[" * 5000, "rosbag2_bagfile_information: 3", "\0\0\0"], ids=range(4)
)
def test_damaged_metadata_is_ignored(foreign_bag, text):
    path = add_states(foreign_bag(), ["a"]).write()
    (path / "metadata.yaml").write_text(text)
    assert read_log(path).notes == ("metadata.yaml is damaged, and was ignored",)


def test_sizes_past_the_limits_are_refused(foreign_bag, save, monkeypatch):
    chunk = struct.pack("<QQQII", 0, 0, 2**40, 0, 4) + b"zstd" + bytes(8)
    bomb = save("bomb.mcap", b"\x89MCAP0\r\n" + struct.pack("<BQ", 6, len(chunk)) + chunk)
    with pytest.raises(InputError, match="up to 1024 MB"):
        read_log(bomb)
    monkeypatch.setattr(blocks, "MAX_VALUES", 50)
    with pytest.raises(InputError, match="more than the 50 numbers"):
        read_log(add_states(foreign_bag(), ["a", "b"]).write())


@pytest.mark.parametrize(
    ("folder", "messages"),
    [
        ("abitobot_simulated", 6578),
        ("ros1_pr2_joint_states", 1598),
        ("bagel/db3_zstd", 6),
        ("bagel/mcap_zstd", 6),
        ("rosbag2/mcap/wbag", 6074),
        ("rosbag2/mcap/reindex_test_bags/multiple_files", 3177),
        ("rosbag2/mcap/test_bag_for_seek", 5),
        ("rosbag2/mcap/bag_with_topics_and_service_events", 10),
        ("rosbag2/sqlite3/talker", 20),
        ("rosbag2/sqlite3/convert_a", 150),
        ("rosbag2/sqlite3/cdr_test", 7),
        ("rosbag2/sqlite3/empty_bag", 0),
    ],
)
def test_published_bags_give_their_true_count_unchanged(shared_data, tmp_path, folder, messages):
    copy = shutil.copytree(shared_data / "bags" / folder, tmp_path / "bag")
    before = fingerprint(copy)
    assert read_all(copy).messages == messages
    assert fingerprint(copy) == before


def test_a_second_publisher_on_another_clock_does_not_stretch_the_log(foreign_bag, iiwa):
    bag = add_states(foreign_bag(), iiwa.joints)
    for at, pose in zip(TIME[3::10], POSITION[3::10], strict=True):
        bag.joint_state("/joint_states", at + 0.004, iiwa.joints, pose, stamp=at + 47.7)
    log = read_log(bag.write(), iiwa)
    np.testing.assert_allclose(log.time, TIME)
    assert "another clock" in log.notes[0]


def test_a_trajectory_controller_s_state_gives_the_commands(foreign_bag, arm):
    robot, bag = arm(kind="position"), foreign_bag()
    bag.store, kind = (
        get_typestore(Stores.ROS2_JAZZY),
        "control_msgs/msg/JointTrajectoryControllerState",
    )
    points = "".join(f"trajectory_msgs/JointTrajectoryPoint {name}\n" for name in "abcd")
    bag.store.register(
        get_types_from_msg(f"std_msgs/Header header\nstring[] names\n{points}", kind)
    )
    for at, pose in zip(TIME, POSITION, strict=True):
        bag.trajectory("", at, list(robot.joints), [pose + 0.2, pose, 0 * pose, pose + 0.1])
        made = bag.messages.pop()[2]
        state = bag.store.types[kind](made.header, made.joint_names, *made.points)
        bag.messages.append(("/arm_controller/controller_state", at + 0.001, state))
    log = read_log(add_states(bag, robot.joints).write(), robot)
    np.testing.assert_allclose(log.command, POSITION + 0.1)
