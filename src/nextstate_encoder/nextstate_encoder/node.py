"""The encoder node: images in, objects' poses out. Nothing on the control path waits for it."""

import time
import zlib
from collections import deque
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, JointState

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.logs.image_encodings import decode
from nextstate.robot.cameras import Mount
from nextstate.runtime.perception.encoder import Encoder
from nextstate_encoder.lockstep import InStep
from nextstate_ros import camera_wire, scene_wire, wire
from nextstate_ros.convert import seconds_of, time_message
from nextstate_ros.diagnostics import WARN, Health
from nextstate_ros.node import StackNode
from nextstate_ros.process import run_node
from nextstate_ros.states import StateReader

# Joint states wait while an image is worked on, and those at the next image's time must not drop.
_ALL_STATES = QoSProfile(depth=2000, reliability=ReliabilityPolicy.BEST_EFFORT)
_BUFFERS = 64  # images that a hung driver may go round and round
_SILENCE = 1.0  # s without an image, or three of the camera's periods, before diagnostics warn
# Of the image's width: two calibrations of a camera seldom differ by the first, and never by this.
_SAME_CALIBRATION, _SAME_CAMERA = 0.01, 0.03


class EncoderNode(StackNode):
    """Takes only the newest image of each camera. Without a pose it publishes nothing, so a lost
    camera and an absent object both end as a stale pose."""

    name = "encoder"

    def load(self) -> None:
        with camera_wire.then_giving_way(not self.settings.lockstep):
            self._encoder = Encoder(self.robot)
        if not self._encoder.found:
            raise InputError(f"{self.robot.path}: no object of its scene has found_by")

    def connect(self) -> None:
        encoder, poses = self._encoder, scene_wire.pose_topics(self.robot)
        encoder.reset()
        self._poses = {index: self.publisher(poses[index].published()) for index in encoder.found}
        self._states = StateReader(self, encoder.reset)
        self._burst = camera_wire.widen_sockets()
        self._heard = {mount.spec.name: time.monotonic() for mount in encoder.mounts}
        self._stamps: dict[str, float] = {}
        self._checksums = {name: deque[int](maxlen=_BUFFERS) for name in self._heard}
        self._repeating: set[str] = set()  # the cameras whose last image was no news
        self._refusals: dict[str, str] = {}  # by topic, of its last message
        self._see = self.meter.around(self._on_image)
        if self.settings.lockstep:
            InStep(self, encoder.mounts, self._on_tick)
            return
        if any(mount.body is not None for mount in encoder.mounts):
            self.subscribe(replace(wire.state_topic(self.robot), qos=_ALL_STATES), self._on_state)
        for mount in encoder.mounts:
            images, infos = camera_wire.camera_topics(mount.spec)
            self.subscribe(infos, partial(self._on_info, mount), wakes=False)
            self.subscribe(images, partial(self._see, mount))

    def health(self) -> Health:
        silent = () if self.settings.lockstep else map(self._silence, self._encoder.mounts)
        problems = [*silent, *self._refusals.values(), *self._encoder.problems.values()]
        problem = next(filter(None, problems), None)
        return Health(WARN, problem) if problem else Health()

    def expects_input(self) -> bool:
        return False  # ``health`` says which is missing

    def _silence(self, mount: Mount) -> str | None:
        spec, camera = mount.spec, self._encoder.calibrations[mount.spec.name]
        if time.monotonic() - self._heard[spec.name] < max(_SILENCE, 3 / spec.rate):
            return None
        if spec.name in self._repeating:
            return (
                f"camera '{spec.name}' is frozen: {spec.image_topic} repeats its images. If it is "
                "a video stream or has no noise, and its stamps advance, give it repeats: true"
            )
        problem = f"no image on {spec.image_topic}"
        is_large = not spec.is_compressed and 3 * camera.width * camera.height > self._burst
        if is_large and self.count_publishers(spec.image_topic):
            problem += (
                ". Images that large may overflow a socket. Use a compressed topic, or run: sudo "
                f"sysctl -w net.core.rmem_max={camera_wire.SOCKET_BUFFER}"
            )
        return problem

    def _on_state(self, message: JointState) -> None:
        if measurement := self._states.read(message):
            self._encoder.add_joints(self._states.stamp, measurement.state.position)

    def _on_info(self, mount: Mount, message: CameraInfo) -> None:
        """A driver that contradicts the file may have been zoomed, or be another camera's."""
        topic, camera = mount.spec.info_topic, self._encoder.calibrations[mount.spec.name]
        roi, projects = message.roi, mount.spec.is_rectified and any(message.p)
        rows = np.reshape(message.p if projects else message.k, (3, -1))[:2, :3].ravel()
        window = rows - (0, 0, roi.x_offset, 0, 0, roi.y_offset)
        theirs = window / max(roi.width or message.width, 1)
        difference = np.abs(theirs - camera.matrix[:2].ravel() / camera.width).max()
        self._refusals.pop(topic, None)
        if rows.any() and difference > _SAME_CALIBRATION:
            fx, _, cx, _, _, cy = theirs * camera.width
            problem = (
                f"{topic} (fx {fx:.0f}, centre {cx:.0f} {cy:.0f}, within any roi) differs from "
                f"{mount.info_file} (fx {camera.fx:.0f}, centre {camera.cx:.0f} {camera.cy:.0f}). "
                "Correct the file, or give it to the driver as camera_info_url"
            )
            if difference > _SAME_CAMERA:
                problem = self._refusals[topic] = f"no poses: {problem}"
            self.warn(problem)

    def _is_news(self, mount: Mount, message: Any) -> bool:
        """A hung driver repeats its stamp, or stamps old images anew. A real sensor has noise."""
        name, stamp = mount.spec.name, seconds_of(message.header.stamp)
        if stamp and stamp == self._stamps.get(name):
            return False
        self._stamps[name] = stamp
        if self.settings.simulated or mount.spec.repeats:
            return True
        if (checksum := zlib.crc32(message.data)) in self._checksums[name]:
            return False
        self._checksums[name].append(checksum)
        return True

    def _on_image(self, mount: Mount, message: Any) -> None:
        name, topic = mount.spec.name, mount.spec.image_topic
        if not self._is_news(mount, message):
            self._repeating.add(name)
            if problem := self._silence(mount):
                self.warn(problem)
            return
        self._repeating.discard(name)
        self._heard[name] = time.monotonic()
        try:
            image = decode(message)
        except InputError as error:
            self._refusals[topic] = f"dropped a message on {topic}: {error}"
            self.warn(self._refusals[topic])
            return
        self._refusals.pop(topic, None)
        if mount.spec.info_topic in self._refusals:
            return
        poses = self._encoder.see(mount, seconds_of(message.header.stamp), image)
        self._heard[name] = time.monotonic()  # slow work is no silence
        if self.settings.lockstep:
            return
        for index, pose in poses.items():
            self._publish(index, pose, message.header.stamp)
        for problem in self._encoder.problems.values():
            self.warn(problem)

    def _on_tick(self, state: JointState, images: list[tuple[Mount, Any]]) -> None:
        """The policy node waits for a pose on every tick, so the newest is repeated."""
        self._on_state(state)
        for each in images:
            self._see(*each)
        stamp = self._states.stamp
        for index in self._poses:
            row = self._encoder.row(index, stamp)
            self._publish(index, row[:7], time_message(stamp - row[7]))

    def _publish(self, index: int, pose: Array, stamp: Any) -> None:
        message = scene_wire.pose_message(0.0, np.append(pose, 0.0))
        message.header.stamp = stamp
        self._poses[index].publish(message)


def main() -> None:
    run_node(EncoderNode)
