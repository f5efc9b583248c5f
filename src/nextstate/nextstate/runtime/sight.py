"""A simulated target's cameras and the encoder, in one process."""

import math
from collections import defaultdict

import numpy as np

from nextstate.core.arrays import Array
from nextstate.logs.image_messages import image_bytes, info_bytes
from nextstate.logs.recorder import BagRecorder
from nextstate.robot.robot import Robot
from nextstate.runtime.perception.encoder import Encoder
from nextstate.sim.cameras.cameras import Cameras, Picture
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target


class Sight:
    """As in a lockstep graph, the encoder takes no time. It gets nothing but images and joints."""

    def __init__(self, robot: Robot, target: Target, gap: Gap, engine: str) -> None:
        self._robot, self._target = robot, target
        self.encoder = Encoder(robot)
        self._cameras = Cameras(robot, gap, engine)
        self.pictures: list[Picture] = []  # that arrived on the last tick
        # By object, how far off in m and rad each of the run's images had it. None for a miss.
        self.errors: dict[str, list[tuple[float, float] | None]] = {}
        self._truths: dict[float, Array] = {}  # the objects' poses, by stamp

    def objects(self, tick: int, position: Array, others: Array | None) -> Array | None:
        """Once a tick, with the measured joints. Adds the found objects to the others' rows."""
        self.pictures = self._cameras.look(stage := self._target.stage())
        encoder, stamp = self.encoder, tick * self._robot.period
        if not encoder.found:
            return others
        if tick == 0:
            encoder.reset()
            self.errors, self._truths = defaultdict(list), {}
        self._truths[stage.tick * self._robot.period] = stage.objects.copy()
        encoder.add_joints(stamp, position)
        for picture in self.pictures:
            if picture.mount.spec.name in encoder.calibrations:
                self._score(picture, encoder.see(*picture))
        believed = np.pad(self._robot.object_poses, [(0, 0), (0, 1)])
        rows = believed if others is None else others.copy()
        rows[encoder.found] = [encoder.row(index, stamp) for index in encoder.found]
        return rows

    def _score(self, picture: Picture, poses: dict[int, Array]) -> None:
        for index, body in enumerate(self._robot.surroundings.objects):
            if body.found_by and body.found_by.camera == picture.mount.spec.name:
                truth = self._truths[picture.stamp][index]
                self.errors[body.name].append(
                    _apart(poses[index], truth) if index in poses else None
                )

    def record(self, recorder: BagRecorder) -> None:
        """Add the last tick's pictures to a bag that has its Step."""
        for mount, stamp, image in self.pictures:
            if (spec := mount.spec).record:
                camera = self._cameras.calibrations[spec.name]
                recorder.write_camera(spec.info_topic, info_bytes(spec, stamp, camera))
                recorder.write_camera(spec.image_topic, image_bytes(spec, stamp, image))

    def close(self) -> None:
        """Release the renderer."""
        self._cameras.close()


def _apart(pose: Array, other: Array) -> tuple[float, float]:
    return math.dist(pose[:3], other[:3]), 2 * math.acos(min(abs(float(pose[3:] @ other[3:])), 1.0))
