"""The encoder: a camera's images in, poses in the scene's frame out."""

import zlib
from bisect import bisect_left
from collections import deque

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.robot.cameras import Mount, mounts_of
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import frame_of_pose, pose_of_frame
from nextstate.robot.spec.scene_file import UNSEEN
from nextstate.runtime.perception.finders import Finder, load_finder
from nextstate.vision.camera import calibration_of
from nextstate.vision.images import Rgb

_REMEMBERED = 5.0  # s of joint states; no image is of use that is later than this
_MOVED = 0.01  # m or rad of the camera, after which its image cannot be the same
_LONGEST_GAP = 0.1  # s from an image to the nearest joint state


class Encoder:
    """Finds the scene's objects that have ``found_by``. Stamps are in s, all on one clock."""

    def __init__(self, robot: Robot) -> None:
        self._robot, self._objects = robot, robot.surroundings.objects
        finders = {i: each.found_by for i, each in enumerate(self._objects) if each.found_by}
        used = {spec.camera for spec in finders.values()}
        self.mounts = [mount for mount in mounts_of(robot) if mount.spec.name in used]
        self.calibrations = {each.spec.name: calibration_of(each) for each in self.mounts}
        self._finders: dict[str, dict[int, Finder]] = {name: {} for name in used}
        for index, spec in finders.items():
            try:
                camera = self.calibrations[spec.camera]
                finder = load_finder(spec, self._objects[index], robot.scene_folder, camera)
            except InputError as error:
                field = f"{robot.scene_file}: objects[{index}].found_by.model"
                raise InputError(f"{field}: {error}") from error
            self._finders[spec.camera][index] = finder
        self.found = list(finders)  # the objects' places in the scene
        self.reset()

    def reset(self) -> None:
        """Forget all poses and joint states."""
        self._joints: deque[tuple[float, Array]] = deque()
        self._newest: dict[int, tuple[float, Array]] = {}
        self._firsts: dict[str, tuple[int, Array]] = {}  # a checksum, and where it was first seen
        self.problems: dict[int, str] = {}  # why the last image gave no pose of an object

    def add_joints(self, stamp: float, position: Array) -> None:
        """A camera on a link needs them from around each image's time."""
        joints = self._joints
        while joints and joints[-1][0] >= stamp:  # the clock was set back
            joints.pop()
        joints.append((stamp, position))
        while joints[0][0] < stamp - _REMEMBERED:
            joints.popleft()

    def see(self, mount: Mount, stamp: float, image: Rgb) -> dict[int, Array]:
        """The poses of shape (7,) that an image gives, by object. ``problems`` has the rest."""
        name, poses = mount.spec.name, {}
        for index, find in self._finders[name].items():
            try:
                self.calibrations[name].resized(image.shape[1], image.shape[0])  # or refuses it
                eye = mount.place if mount.body is None else self._frame_at(mount, stamp)
                last = frame_of_pose(self.row(index, stamp)[:7])
                if (seen := find(image, eye[:3, :3].T @ last[:3, :3])) is None:
                    raise InputError(f"camera '{name}' does not see it")
                self._refuse_frozen(name, image, eye)
            except InputError as error:
                self.problems[index] = f"no pose of '{self._objects[index].name}': {error}"
                continue
            self.problems.pop(index, None)
            poses[index] = self._in_scene(index, eye, seen)
            self._newest[index] = stamp, poses[index]
        return poses

    def _refuse_frozen(self, name: str, image: Rgb, eye: Array) -> None:
        """A hung driver may stamp its last image anew, and the pose would then follow the arm."""
        checksum = zlib.crc32(np.ascontiguousarray(image).data)
        if name not in self._firsts or self._firsts[name][0] != checksum:
            self._firsts[name] = checksum, eye
        elif np.abs(eye - self._firsts[name][1]).max() > _MOVED:
            raise InputError(f"camera '{name}' is frozen: it has moved, and its image is the same")

    def row(self, index: int, stamp: float) -> Array:
        """An object's newest pose and its age in whole ticks, as in ``Measurement.objects``."""
        if index not in self._newest:
            return np.append(self._robot.object_poses[index], UNSEEN)
        (seen, pose), period = self._newest[index], self._robot.period
        return np.append(pose, round((stamp - seen) / period) * period)

    def _in_scene(self, index: int, eye: Array, seen: Array) -> Array:
        """Without an orientation, it keeps the scene file's."""
        if len(seen) == 7:
            return pose_of_frame(eye @ frame_of_pose(seen))
        return np.concatenate([eye[:3] @ np.append(seen, 1.0), self._robot.object_poses[index, 3:]])

    def _frame_at(self, mount: Mount, stamp: float) -> Array:
        joints = self._joints
        after = bisect_left(joints, stamp, key=lambda each: each[0])
        near = [joints[i] for i in (after - 1, after) if 0 <= i < len(joints)]
        if not any(abs(time - stamp) <= _LONGEST_GAP for time, _ in near):
            raise InputError(
                f"no joint state is stamped within {_LONGEST_GAP:g} s of the image of camera "
                f"'{mount.spec.name}', which is on a link. Both need stamps from one clock"
            )
        (first, before), (last, later) = near[0], near[-1]
        share = (stamp - first) / (last - first) if last > first else 0.0
        return mount.frame(self._robot, (1 - share) * before + share * later)
