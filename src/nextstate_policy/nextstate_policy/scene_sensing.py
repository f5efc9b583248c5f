"""What an arm's scene reports: objects' poses, and a wrist sensor's wrench."""

import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseStamped, WrenchStamped
from sensor_msgs.msg import JointState

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.safety.inputs.objects import ObjectFeed
from nextstate.safety.limits import Limits
from nextstate_ros import scene_wire, wire
from nextstate_ros.convert import seconds_of
from nextstate_ros.node import StackNode

Deliver = Callable[[JointState, Array | None, Array | None], None]


class SceneSensing:
    """Joint states wait for neither, and get the newest of each.

    In lockstep the bridge sends one message on every topic for each tick, and all are waited for.
    """

    def __init__(self, node: StackNode, deliver: Deliver) -> None:
        robot = node.robot
        self._node, self._deliver, self._feed = node, deliver, ObjectFeed(robot)
        self._max_age = Limits(robot).max_age
        self._wrench: Array | None = None
        self._wrench_heard = -math.inf
        self._seen: dict[int, float] = {}  # the stamp of each pose
        self._refusals: dict[str, str] = {}  # by topic, of its last message
        # A simulation arms itself on its first tick, which must not come before these poses.
        observed = robot.spec.policy.observed_objects if node.settings.simulated else ()
        names = [each.name for each in robot.surroundings.objects]
        self._awaited = {index for index in self._feed.published if names[index] in observed}
        topics = scene_wire.pose_topics(robot).items()
        inputs: list[tuple[Any, Any]] = [(t, partial(self._on_pose, i)) for i, t in topics]
        self._wrench_topic = scene_wire.wrench_topic(robot)
        if self._wrench_topic:
            inputs.append((self._wrench_topic, self._on_wrench))
        inputs.append((wire.state_topic(robot), self._on_state))
        self._waiting = [(deque[Any](), callback) for _, callback in inputs]
        for (topic, callback), (queue, _) in zip(inputs, self._waiting, strict=True):
            take = partial(self._in_step, queue) if node.settings.lockstep else callback
            node.subscribe(topic, take, wakes=topic is inputs[-1][0])

    @property
    def problem(self) -> str | None:
        """Which input is unusable or too old."""
        stale = None if self._node.settings.lockstep else self._feed.problem()
        if problem := next(iter(self._refusals.values()), stale):
            return problem
        if self._wrench_topic and self._fresh_wrench() is None:
            return f"{self._wrench_topic.name} is stale"
        return None

    def _in_step(self, queue: deque[Any], message: Any) -> None:
        queue.append(message)
        while all(each for each, _ in self._waiting):
            for each, callback in self._waiting:
                callback(each.popleft())

    def _on_pose(self, index: int, message: PoseStamped) -> None:
        topic, header = self._feed.published[index], message.header
        self._seen[index] = stamp = seconds_of(header.stamp)
        pose, now = scene_wire.pose_of(message), self._node.arrival()
        try:
            self._feed.add(index, pose, header.frame_id, stamp, now)
            self._refusals.pop(topic, None)
        except InputError as error:
            self._refusals[topic] = f"dropped a message on {topic}: {error}"
            self._node.warn(self._refusals[topic])

    def _on_wrench(self, message: WrenchStamped) -> None:
        if (wrench := scene_wire.wrench_of(message)) is None:
            self._node.warn("dropped a message of the wrench_sensor: it is not finite")
        else:
            self._wrench, self._wrench_heard = wrench, self._node.arrival()

    def _on_state(self, message: JointState) -> None:
        stamp, objects = seconds_of(message.header.stamp), None
        if self._feed.published:
            objects = self._feed.rows(stamp, self._node.arrival())
        if objects is not None and self._node.settings.lockstep:  # whole ticks, as in process
            period = self._node.robot.period
            for index, theirs in self._seen.items():
                objects[index, 7] = round((stamp - theirs) / period) * period
        if self._awaited <= self._seen.keys():
            self._deliver(message, objects, self._fresh_wrench())

    def _fresh_wrench(self) -> Array | None:
        is_fresh = time.monotonic() - self._wrench_heard <= self._max_age
        return self._wrench if is_fresh or self._node.settings.lockstep else None
