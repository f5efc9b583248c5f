"""Where an arm's cameras are."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from transforms3d.euler import euler2mat

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.robot.description.urdf_repair import WORLD
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import rotation_matrix
from nextstate.robot.spec.camera import CameraSpec


@dataclass(frozen=True)
class Mount:
    """A camera as its file places it."""

    spec: CameraSpec
    info_file: Path
    body: int | None  # the joint whose body carries it; None if it never moves
    place: Array  # (4, 4): its optical frame, in that body's or else in the scene's

    def frame(self, robot: Robot, position: Array) -> Array:
        """Its optical frame in the scene's, for the joints' positions."""
        if self.body is None:
            return self.place
        return np.asarray(robot.dynamics.joint_frames(position)[self.body] @ self.place)


def mounts_of(robot: Robot) -> list[Mount]:
    """All of its cameras, checked against its links and the objects that they are to find."""
    files = [
        (robot.path, robot.spec.cameras),
        (robot.scene_file or robot.path, robot.surroundings.cameras),
    ]
    mounts = [_mount(robot, spec, file) for file, specs in files for spec in specs]
    for field, word in (("name", "name"), ("image_topic", "topic"), ("info_topic", "topic")):
        given = [getattr(mount.spec, field) for mount in mounts]
        if twice := [value for value in given if given.count(value) > 1]:
            raise InputError(f"{robot.path}: two cameras have the {word} '{twice[0]}'")
    names = [mount.spec.name for mount in mounts]
    for index, each in enumerate(robot.surroundings.objects):
        if each.found_by and each.found_by.camera not in names:
            raise InputError(
                f"{robot.scene_file}: objects[{index}].found_by.camera: there is no camera "
                f"'{each.found_by.camera}'. Accepted: {', '.join(names) or 'one under `cameras`'}"
            )
    return mounts


def _mount(robot: Robot, spec: CameraSpec, file: Path) -> Mount:
    field = f"{file}: camera '{spec.name}'"
    if robot.has_free_base:
        raise InputError(f"{field}: it needs a fixed base, and {robot.path} has a floating one")
    links: dict[str, tuple[int | None, Array]] = {WORLD: (None, np.eye(4))}
    links |= {name: (None, frame) for name, frame in robot.dynamics.fixed_links().items()}
    links |= robot.dynamics.moving_links()
    if (link := spec.link or WORLD) not in links:
        raise InputError(f"{field}: link: there is no link '{link}'. Accepted: {', '.join(links)}")
    if not (info := file.parent / Path(spec.camera_info).expanduser()).is_file():
        raise InputError(f"{field}: camera_info: there is no file {info}")
    place = np.eye(4)
    place[:3, :3], place[:3, 3] = _axes(spec), spec.position
    body, frame = links[link]
    return Mount(spec, info, body, frame @ place)


def _axes(spec: CameraSpec) -> Array:
    if spec.orientation:
        return rotation_matrix(np.array(spec.orientation) / np.linalg.norm(spec.orientation))
    if spec.look_at is None:
        return np.asarray(euler2mat(*(spec.rpy or ())))
    forward = np.subtract(spec.look_at, spec.position)
    up = (0.0, 0.0, 1.0) if forward[:2].any() else (1.0, 0.0, 0.0)  # straight down, x is up
    right = np.cross(forward, up)
    axes = np.column_stack([right, np.cross(forward, right), forward])
    return np.asarray(axes / np.linalg.norm(axes, axis=0))
