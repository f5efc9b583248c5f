import shutil

import numpy as np
import pytest
import yaml
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

from nextstate.core.errors import InputError
from nextstate.core.ticks import Measurement, Mode, State, Step
from nextstate.logs import own_format
from nextstate.logs.reading import read_all, read_log
from nextstate.logs.recorder import BagRecorder, JointStateEncoder
from nextstate.logs.segments import to_segments

VALUES = np.random.default_rng(0).normal(0, 0.3, (400, 5, 7))


def step(tick, mode=Mode.RUNNING, stamp=None):
    position, velocity, effort, command, wanted = VALUES[tick]
    stamp = tick / 100 if stamp is None else stamp
    measured = Measurement(tick, stamp, State(position, velocity), effort)
    sent = None if mode is Mode.DISARMED else command
    return Step(measured, mode, sent, reference=State(wanted, velocity))


def record(folder, robot, steps):
    with BagRecorder(folder, robot) as recorder:
        for one in steps:
            recorder.write(one)
    return folder


@pytest.mark.parametrize("kind", ["effort", "velocity", "position"])
def test_another_library_reads_the_bag(tmp_path, arm, kind):
    robot = arm(kind=kind)
    bag = record(tmp_path / "a bag", robot, [step(0, Mode.DISARMED), step(1), step(2)])
    with AnyReader([bag]) as reader:
        heard = [(c.topic, reader.deserialize(d, c.msgtype)) for c, _, d in reader.messages()]
        assert reader.message_count == len(heard) == 10
    assert [m.data for topic, m in heard if topic == "/monitor/mode"] == ["disarmed", "running"]
    command = dict(heard)["/command"]
    assert command.name == list(robot.joints)
    assert command.header.stamp.nanosec == 20_000_000
    np.testing.assert_array_equal(getattr(command, kind), VALUES[2, 3])


def test_metadata_holds_the_format_version_and_jazzys_type_hash(tmp_path, iiwa):
    bag = record(tmp_path / "bag", iiwa, [step(0)])
    about = yaml.safe_load((bag / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
    labels = {"nextstate_format_version": "1", "nextstate_robot": iiwa.spec.name}
    assert about["custom_data"] == labels
    topic = about["topics_with_message_count"][0]["topic_metadata"]
    assert topic["type_description_hash"].startswith("RIHS01_a13ee3a330e346c9")
    with (bag / about["relative_file_paths"][0]).open("rb") as stream:
        assert next(make_reader(stream, validate_crcs=True).iter_metadata()).metadata == labels


def test_encoder_matches_the_rosbags_serializer_for_any_names(stores):
    rng, store, kind = np.random.default_rng(1), stores[False], "sensor_msgs/msg/JointState"
    for _ in range(50):
        names = ["ü" * rng.integers(3) + "j" * rng.integers(9) for _ in range(rng.integers(1, 6))]
        arrays = [rng.normal(size=len(names)) if rng.random() < 0.6 else None for _ in range(3)]
        data = JointStateEncoder(names).encode(1_700_000_000_123_456_789, *arrays)
        message = store.deserialize_cdr(data, kind)
        assert (message.name, message.header.stamp.nanosec) == (names, 123_456_789)
        assert bytes(store.serialize_cdr(message, kind)) == data


def test_the_reference_can_be_skipped(tmp_path, iiwa):
    log = read_log(record(tmp_path / "bag", iiwa, map(step, range(9))), iiwa, reference=False)
    assert log.reference is None
    np.testing.assert_array_equal(log.command, VALUES[:9, 3])


def test_steps_come_back_bit_for_bit(tmp_path, arm):
    robot = arm(adds_gravity=True)  # our bags hold full torques already
    modes = [Mode.DISARMED] * 10 + [Mode.RUNNING] * 30 + [Mode.FALLBACK] * 20
    log = read_log(record(tmp_path / "bag", robot, map(step, range(60), modes)), robot)
    assert log.in_control.tolist() == [mode.in_control for mode in modes]
    np.testing.assert_array_equal(log.effort, VALUES[:60, 2])
    (segment,) = to_segments(log, robot)
    for name, index in (("position", 0), ("velocity", 1), ("command", 3), ("reference", 4)):
        np.testing.assert_array_equal(getattr(segment, name), VALUES[10:60, index])


def test_segments_split_at_dropped_ticks_pauses_and_fresh_runs(tmp_path, iiwa):
    steps = [step(k, Mode.DISARMED if k == 30 else Mode.RUNNING) for k in range(40) if k != 10]
    steps += [step(k, stamp=0.4 + k / 100) for k in range(5)]  # a fresh run; the clock goes on
    steps += [step(k) for k in range(6)]  # another; the clock starts again
    segments = to_segments(read_log(record(tmp_path / "bag", iiwa, steps), iiwa), iiwa)
    assert [len(segment.time) for segment in segments] == [10, 19, 9, 5, 6]
    np.testing.assert_array_equal(segments[-1].command, VALUES[:6, 3])


def test_jittering_stamps_are_not_resampled(tmp_path, iiwa):
    stamps = 1.7e9 + np.arange(99) / 100 + np.random.default_rng(0).uniform(0, 0.004, 99)
    bag = record(tmp_path / "bag", iiwa, [step(k, stamp=s) for k, s in enumerate(stamps)])
    (segment,) = to_segments(read_log(bag, iiwa), iiwa)
    np.testing.assert_array_equal(segment.position, VALUES[:99, 0])


def test_a_kill_loses_under_half_a_second(tmp_path, iiwa):
    with BagRecorder(tmp_path / "bag", iiwa) as recorder:
        for tick in range(200):
            recorder.write(step(tick))
            if tick in (98, 150, 199):
                copy = shutil.copytree(tmp_path / "bag", tmp_path / f"killed{tick}")
                assert tick + 1 - len(read_log(copy, iiwa).time) < 50


def test_a_bag_cut_anywhere_is_read_up_to_the_cut(tmp_path, iiwa):
    with BagRecorder(tmp_path / "bag", iiwa) as recorder:
        for tick in range(12):
            recorder.write(step(tick))
            if tick % 4 == 3:
                recorder.flush()
    (tmp_path / "bag/metadata.yaml").unlink()
    (file,) = (tmp_path / "bag").iterdir()
    whole, counts = file.read_bytes(), []
    for size in [*range(20), *range(20, len(whole), 37), len(whole)]:
        file.write_bytes(whole[:size])
        reading = read_all(tmp_path / "bag", iiwa)
        counts.append(len(reading.log.time) if reading.log else 0)
        if reading.log:
            np.testing.assert_array_equal(reading.log.position, VALUES[: counts[-1], 0])
    assert counts == sorted(counts)
    assert set(counts) == {0, 4, 8, 12}


def test_an_existing_bag_is_left_alone(tmp_path, iiwa):
    bag = record(tmp_path / "bag", iiwa, [step(0)])
    with pytest.raises(InputError, match="already exists"):
        BagRecorder(bag, iiwa)
    assert len(read_log(bag).time) == 1


@pytest.mark.parametrize("killed", [False, True])
def test_a_newer_format_is_refused(tmp_path, iiwa, monkeypatch, killed):
    with monkeypatch.context() as future:
        future.setattr(own_format, "FORMAT_VERSION", 2)
        bag = record(tmp_path / "bag", iiwa, [step(0)])
    if killed:
        (bag / "metadata.yaml").unlink()
    with pytest.raises(InputError, match=r"format version '2'.*upgrade"):
        read_log(bag)


def test_a_long_run_is_split_so_that_no_index_grows_forever(tmp_path, iiwa, monkeypatch):
    monkeypatch.setattr("nextstate.logs.recorder.SPLIT_EVERY", 1.0)
    bag = record(tmp_path / "long", iiwa, map(step, range(300)))
    assert len(list(bag.glob("*.mcap"))) == 3
    log = read_log(bag, iiwa)
    assert (list(log.tick), log.notes) == (list(range(300)), ())
    with AnyReader([bag]) as reader:
        assert sum(1 for _ in reader.messages()) == reader.message_count == 903
