"""PyBullet's software renderer, in a world of its own that is never stepped."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from nextstate.core.arrays import Array
from nextstate.robot.rotations import pose_of_frame
from nextstate.sim.cameras.renderer import FAR, NEAR, Light, Piece, Pinhole
from nextstate.sim.pybullet.client import Client, pybullet, silenced
from nextstate.vision.images import Rgb

_MOST_TRIANGLES = 20_000  # in one shape; PyBullet limits what a call may send
_OPENGL_AXES = np.diag([1.0, -1.0, -1.0, 1.0])
# It never returns from a triangle that lies in the camera's own plane, as the face does that a
# camera is mounted on. So the camera is moved and tilted by odd amounts, far below a pixel.
_NUDGE = np.array(
    [[1, 0, 3.1e-5, 0], [0, 1, 4.3e-5, 0], [-3.1e-5, -4.3e-5, 1, 3.7e-5], [0, 0, 0, 1]]
)


class PybulletRenderer:
    """It needs no library of the system's."""

    def __init__(self, pieces: Sequence[Piece], light: Light) -> None:
        self._client, self._light = Client(window=False), light
        self._bodies: list[tuple[int, int]] = []  # PyBullet's, and the index of its frame
        with TemporaryDirectory() as folder, silenced():
            for index, piece in enumerate(pieces):
                file = Path(folder, f"{index}.png")
                Image.fromarray(piece.texture).save(file, compress_level=0)
                texture = pybullet.loadTexture(str(file), self._client.id)
                for start in range(0, len(piece.corners), _MOST_TRIANGLES):
                    self._add(piece, slice(start, start + _MOST_TRIANGLES), texture)

    def render(self, frames: Array, eye: Array, view: Pinhole) -> Rgb:
        world, light, (width, height, focal) = self._client.id, self._light, view
        for body, index in self._bodies:
            pose = pose_of_frame(frames[index]).tolist()
            pybullet.resetBasePositionAndOrientation(body, pose[:3], pose[3:], world)
        # It samples a pixel at its corner, which the third column makes up for.
        lens = np.array(
            [
                [2 * focal / width, 0, 1 / width, 0],
                [0, 2 * focal / height, 1 / height, 0],
                [0, 0, (FAR + NEAR) / (NEAR - FAR), 2 * FAR * NEAR / (NEAR - FAR)],
                [0, 0, -1, 0],
            ]
        )
        colours = pybullet.getCameraImage(
            width,
            height,
            np.linalg.inv(eye @ _NUDGE @ _OPENGL_AXES).T.ravel().tolist(),
            lens.T.ravel().tolist(),
            lightDirection=light.direction,
            lightColor=light.colour,
            lightAmbientCoeff=light.ambient,
            lightDiffuseCoeff=light.direct,
            lightSpecularCoeff=0.05,
            flags=pybullet.ER_NO_SEGMENTATION_MASK,
            physicsClientId=world,
        )[2]
        # A PyBullet that was built without NumPy gives a tuple.
        data = bytes(colours) if isinstance(colours, tuple) else colours
        return np.frombuffer(data, np.uint8).reshape(height, width, 4)[..., :3]

    def close(self) -> None:
        self._client.close()

    def _add(self, piece: Piece, part: slice, texture: int) -> None:
        world, vertices = self._client.id, piece.corners[part].reshape(-1, 3).tolist()
        shape = pybullet.createVisualShape(
            pybullet.GEOM_MESH,
            vertices=vertices,
            indices=list(range(len(vertices))),
            normals=piece.normals[part].reshape(-1, 3).tolist(),
            uvs=piece.uv[part].reshape(-1, 2).tolist(),
            physicsClientId=world,
        )
        body = pybullet.createMultiBody(0, -1, shape, physicsClientId=world)
        pybullet.changeVisualShape(
            body, -1, textureUniqueId=texture, rgbaColor=(1, 1, 1, 1), physicsClientId=world
        )
        self._bodies.append((body, piece.body))
