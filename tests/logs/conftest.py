"""Logs written by other libraries, so that our readers are not checked against our own writer."""

from pathlib import Path

import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from nextstate.robot.robot import Robot


class ForeignBag:
    """Collects messages and writes them with the rosbags library."""

    def __init__(self, folder, store, ros1=False, little_endian=True):
        self.folder, self.store, self.ros1, self.little_endian = folder, store, ros1, little_endian
        self.messages = []

    def _make(self, kind, *args, **fields):
        return self.store.types[kind.replace("/", "/msg/")](*args, **fields)

    def _header(self, stamp, frame=""):
        time = self._make("builtin_interfaces/Time", *divmod(round(stamp * 1e9), 10**9))
        return self._make("std_msgs/Header", *([0] if self.ros1 else []), time, frame)

    def joint_state(
        self, topic, at, names, position=(), velocity=(), effort=(), stamp=None, frame=""
    ):
        header = self._header(at if stamp is None else stamp, frame)
        arrays = [np.array(values, float) for values in (position, velocity, effort)]
        message = self._make("sensor_msgs/JointState", header, list(names), *arrays)
        self.messages.append((topic, at, message))

    def array(self, topic, at, values):
        dimension = self._make("std_msgs/MultiArrayDimension", "joint", len(values), 1)
        layout = self._make("std_msgs/MultiArrayLayout", [dimension], 0)
        message = self._make("std_msgs/Float64MultiArray", layout, np.array(values, float))
        self.messages.append((topic, at, message))

    def trajectory(self, topic, at, names, points):
        soon, none = self._make("builtin_interfaces/Duration", 0, 10**7), np.zeros(0)
        points = [
            self._make("trajectory_msgs/JointTrajectoryPoint", np.array(p), none, none, none, soon)
            for p in points
        ]
        message = self._make("trajectory_msgs/JointTrajectory", self._header(0), names, points)
        self.messages.append((topic, at, message))

    def write(self, storage="mcap", compression=None) -> Path:
        if self.ros1:
            path = self.folder / "foreign.bag"
            writer = rosbag1.Writer(path)
            writer.chunk_threshold = 2000
            if compression:
                writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
        else:
            path = self.folder / "foreign"
            plugin = rosbag2.StoragePlugin[storage.upper()]
            writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
            if compression:
                mode = rosbag2.CompressionMode[compression]
                writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
        connections = {}
        with writer:
            for topic, at, message in self.messages:
                kind = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=self.store)
                if self.ros1:
                    data = self.store.serialize_ros1(message, kind)
                else:
                    data = self.store.serialize_cdr(message, kind, little_endian=self.little_endian)
                writer.write(connections[topic], round(at * 1e9), data)
        return path


@pytest.fixture(scope="session")
def stores():
    return {False: get_typestore(Stores.ROS2_JAZZY), True: get_typestore(Stores.ROS1_NOETIC)}


@pytest.fixture
def foreign_bag(tmp_path, stores):
    def make(ros1=False, **options):
        return ForeignBag(tmp_path, stores[ros1], ros1, **options)

    return make


@pytest.fixture(scope="session")
def arm(iiwa):
    """Makes the iiwa at another rate, or with other fields under ``command``."""

    def make(rate=100.0, **command):
        joints = [j.model_copy(update={"stiffness": 9.0, "damping": 1.0}) for j in iiwa.spec.joints]
        command = iiwa.spec.command.model_copy(update=command)
        spec = iiwa.spec.model_copy(update={"rate": rate, "command": command, "joints": joints})
        return Robot(spec, iiwa.description, iiwa.path)

    return make


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
