"""Feeding ``nextstate view`` from a running graph."""

import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.robot.object_frames import ObjectFrames
from nextstate.robot.robot import Robot
from nextstate.runtime.snapshot import Snapshot
from nextstate_bringup import arguments
from nextstate_bringup.client import GraphClient
from nextstate_ros import base_wire, scene_wire, topics, wire
from nextstate_ros.convert import seconds_of

_KEPT = 200  # states, among which the one that a reference belongs to is looked for
_STALE = 1.0  # s


class MotionWatcher:
    """Listens in the environment's domain, and sends nothing."""

    def __init__(self, robot: Robot, namespace: str) -> None:
        self._joints = robot.joints
        self._client = client = GraphClient(arguments.check_namespace(namespace))
        self._started = time.monotonic()
        self._states, self._references = (
            deque[tuple[float, Array]](maxlen=_KEPT) for _ in range(2)
        )
        self._heard, self._mode, self._alarms = 0.0, "", deque[str](maxlen=50)
        client.listen(wire.state_topic(robot), partial(self._on_joints, self._states))
        # Best effort, so that a slow viewer never holds the policy node up.
        reference = replace(topics.REFERENCE, qos=topics.EVERY_TICK)
        client.listen(reference, partial(self._on_joints, self._references))
        self._base: Array | None = None
        if robot.has_free_base:
            is_estimated = robot.spec.base.state == "estimate"
            odometry = topics.BASE_ESTIMATE if is_estimated else base_wire.odom_topic(robot)
            client.listen(replace(odometry, qos=topics.EVERY_TICK), self._on_base)
        self._objects = robot.object_poses.copy()
        for index, topic in scene_wire.pose_topics(robot).items():
            on_pose = partial(self._on_pose, ObjectFrames(robot), index)
            client.listen(replace(topic, qos=topics.EVERY_TICK), on_pose)
        client.listen(topics.MODE, self._on_mode)
        client.listen(
            topics.ALARM, lambda m: self._alarms.append(f"{time.strftime('%X')} {m.data}")
        )

    def listen(self, seconds: float) -> Snapshot | None:
        """The newest moment after a while, or None before any joint states."""
        self._client.pause(seconds)
        if not self._states:
            return None
        now, (stamp, position), reference = time.monotonic(), self._states[-1], None
        if self._references and abs(self._references[-1][0] - stamp) < _STALE:
            stamp, reference = self._references[-1]
            position = min(self._states, key=lambda state: abs(state[0] - stamp))[1]
        mode = self._mode if self._client.node.count_publishers(topics.MODE.name) else "no monitor"
        mode += "; the joint states have stopped" * (now - self._heard > _STALE)
        alarms = tuple(self._alarms)
        around = self._base, self._objects.copy()
        return Snapshot(now - self._started, position, reference, mode, alarms, *around)

    def close(self) -> None:
        """Leave the graph."""
        self._client.close()

    def _on_joints(self, kept: deque[tuple[float, Array]], message: JointState) -> None:
        """A message may have only some of the joints."""
        before = kept[-1][1] if kept else np.full(len(self._joints), np.nan)
        given = dict(zip(message.name, message.position, strict=False))
        position = [given.get(*each) for each in zip(self._joints, before, strict=True)]
        kept.append((seconds_of(message.header.stamp), np.array(position)))
        if kept is self._states:
            self._heard = time.monotonic()

    def _on_base(self, message: Odometry) -> None:
        if base := base_wire.base_of(message):
            self._base = base.row()

    def _on_pose(self, frames: ObjectFrames, index: int, message: PoseStamped) -> None:
        with suppress(InputError):  # the policy node says why
            pose = scene_wire.pose_of(message)
            self._objects[index] = frames.in_scene(pose, message.header.frame_id)

    def _on_mode(self, message: String) -> None:
        self._mode = message.data
