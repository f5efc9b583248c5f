"""A logged run as a film: the robot, and a ghost where it was asked to be."""

from collections.abc import Iterator
from contextlib import closing
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory

import imageio.v3
import numpy as np
import trimesh
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array, Mask, rms
from nextstate.core.errors import InputError
from nextstate.core.files import refuse_existing
from nextstate.logs.log import Log
from nextstate.report.figure import GHOST_COLOUR, GHOST_OPACITY, ROBOT_COLOUR, Figure, logged_poses
from nextstate.robot.robot import Robot
from nextstate.sim.pybullet.client import Client, pybullet

_WIDTH, _HEIGHT, _RATE = 480, 368, 20  # pixels; Hz
_FIELD_OF_VIEW, _YAW, _PITCH = 35.0, 25.0, -18.0  # degrees
_BACKGROUND = (32, 36, 44)


def check_film(path: Path) -> None:
    """Refuse a file that could not be written, before the run that it is to show."""
    if path.suffix.lower() not in (".mp4", ".gif") or path.is_dir():
        raise InputError(f"--video: got {path}. Accepted: a new file that ends in .mp4 or .gif")
    refuse_existing(path)


def write_film(path: Path, robot: Robot, log: Log) -> None:
    """In real time. It appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        file, frames = (
            Path(scratch, f"film{path.suffix.lower()}"),
            _frames(robot, log, Path(scratch)),
        )
        if file.suffix == ".gif":
            next(frames).save(
                file, save_all=True, append_images=frames, duration=1000 / _RATE, loop=0
            )
        else:
            with imageio.v3.imopen(file, "w", plugin="pyav") as film:
                film.init_video_stream("libx264", fps=_RATE)
                for frame in frames:
                    film.write_frame(np.asarray(frame))
        file.replace(path)


def _frames(robot: Robot, log: Log, scratch: Path) -> Iterator[Image.Image]:
    figure = Figure(robot)
    rows = np.searchsorted(log.time, np.arange(log.time[0], log.time[-1] + 1e-9, 1 / _RATE) - 1e-9)
    corners = np.concatenate([figure.corners(log.position[row]) for row in rows[::5]])
    corners = np.concatenate([corners, *_handled(robot, log, figure, rows[::5].tolist())])
    centre = (corners.min(0) + corners.max(0)) / 2
    distance = (
        0.9
        * np.linalg.norm(corners - centre, axis=1).max()
        / np.tan(np.radians(_FIELD_OF_VIEW / 2))
    )
    # Two pictures are blended, since this renderer knows no transparency.
    with (
        closing(_Stage(figure, ROBOT_COLOUR, figure.objects, scratch / "robot")) as solid,
        closing(_Stage(figure, GHOST_COLOUR, [], scratch / "ghost")) as ghost,
    ):
        for row in rows:
            base = None if log.base is None else log.base[row]
            camera = (centre, distance) if base is None else (base[:3] + centre, 1.3 * distance)
            solid.place_objects(figure.object_frames(logged_poses(robot, log, row)))
            picture, is_robot = solid.picture(figure.frames(log.position[row], base), *camera)
            picture[~is_robot] = _BACKGROUND
            caption = f"{log.time[row] - log.time[0]:.1f} s"
            if log.reference is not None and np.isfinite(wanted := log.reference[row]).all():
                shade, is_ghost = ghost.picture(figure.frames(wanted, base), *camera)
                shown = (is_ghost * np.where(is_robot, GHOST_OPACITY / 3, 2 * GHOST_OPACITY))[
                    ..., None
                ]
                picture += shown * (shade - picture)
                caption += f"    error {1e3 * rms(wanted - log.position[row]):.1f} mrad"
            image = Image.fromarray(picture.astype(np.uint8))
            ImageDraw.Draw(image).text((12, 10), caption, font=ImageFont.load_default(16))
            yield image


def _handled(robot: Robot, log: Log, figure: Figure, rows: list[int]) -> Iterator[Array]:
    """Where the objects are that the tool may touch, as long as they are within reach."""
    is_touched = [each.is_touched for each in robot.surroundings.objects]
    for row in rows:
        for frame in compress(figure.object_frames(logged_poses(robot, log, row)), is_touched):
            if np.linalg.norm(frame[:3, 3]) < figure.size:
                yield frame[None, :3, 3]


class _Stage:
    """The figure in one colour, before PyBullet's software renderer."""

    def __init__(
        self,
        figure: Figure,
        colour: tuple[int, ...],
        objects: list[tuple[trimesh.Trimesh, tuple[int, int, int]]],
        folder: Path,
    ) -> None:
        self._client, self._folder = Client(window=False), folder
        folder.mkdir()
        self._bodies = {body: self._add(mesh, colour) for body, mesh in figure.bodies.items()}
        self._objects = [self._add(*each) for each in objects]

    def place_objects(self, frames: list[Array]) -> None:
        """Those of the scene, in its order."""
        for body, frame in zip(self._objects, frames, strict=True):
            self._put(body, frame)

    def picture(
        self, frames: dict[int, Array], centre: Array, distance: float
    ) -> tuple[Array, Mask]:
        """Colours from 0 to 255, shape (H, W, 3), and which pixels show anything."""
        world = self._client.id
        for body, frame in frames.items():
            self._put(self._bodies[body], frame)
        view = pybullet.computeViewMatrixFromYawPitchRoll(centre, distance, _YAW, _PITCH, 0, 2)
        lens = pybullet.computeProjectionMatrixFOV(
            _FIELD_OF_VIEW, _WIDTH / _HEIGHT, distance / 20, 20 * distance
        )
        _, _, colours, _, shown = pybullet.getCameraImage(
            _WIDTH, _HEIGHT, view, lens, lightDirection=(1, -2, 2), physicsClientId=world
        )
        colours = np.reshape(colours, (_HEIGHT, _WIDTH, 4))[..., :3].astype(float)
        return colours, np.reshape(shown, (_HEIGHT, _WIDTH)) >= 0

    def close(self) -> None:
        """Release the renderer."""
        self._client.close()

    def _put(self, body: int, frame: Array) -> None:
        turn = Rotation.from_matrix(frame[:3, :3]).as_quat()
        pybullet.resetBasePositionAndOrientation(body, frame[:3, 3], turn, self._client.id)

    def _add(self, mesh: trimesh.Trimesh, colour: tuple[int, ...]) -> int:
        world = self._client.id
        file = self._folder / f"{pybullet.getNumBodies(world)}.obj"
        mesh.export(file, include_normals=False)
        shade = [each / 255 for each in (*colour, 255)]
        shape = pybullet.createVisualShape(
            pybullet.GEOM_MESH, fileName=str(file), rgbaColor=shade, physicsClientId=world
        )
        return int(pybullet.createMultiBody(0, -1, shape, physicsClientId=world))
