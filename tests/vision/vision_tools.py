"""A small object and camera, and a stand-in for a trained network."""

import numpy as np
import trimesh
from scipy import ndimage

from nextstate.vision import maps
from nextstate.vision.camera import Camera
from nextstate.vision.raster import rasterise, surface_points

CAMERA = Camera(width=320, height=240, fx=290, fy=292, cx=163, cy=118, distortion=(-0.25, 0.08))
CAMERA_INFO = """image_width: 320
image_height: 240
camera_name: wrist
camera_matrix: {rows: 3, cols: 3, data: [290, 0, 163, 0, 292, 118, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.25, 0.08, 0, 0, 0]}
"""


def bracket():
    """In m, red, with no symmetry, and with its origin well outside it."""
    boxes = [((0.12, 0.05, 0.03), (0.2, 0, 0)), ((0.03, 0.04, 0.08), (0.24, 0.02, 0.04))]
    mesh = trimesh.util.concatenate(
        [trimesh.creation.box(e).apply_translation(at) for e, at in boxes]
    )
    mesh.visual.vertex_colors = (200, 30, 30)
    return mesh


def photograph(shape, rotation, centre, camera=CAMERA):
    """Through the camera's lens, on black, with each point of the object coloured by its place."""
    for _ in range(2):  # so that straight edges can bend
        shape = type(shape)(*trimesh.remesh.subdivide(shape.vertices, shape.faces), shape.patches)
    points, faces = shape.vertices @ rotation.T + centre, shape.faces.astype(np.int32)
    bent = np.column_stack([camera.project(points), np.ones(len(points))]) * points[:, 2:]
    raster = rasterise(bent, faces, np.eye(3, 4), (camera.height, camera.width))
    rows, cols = np.nonzero(raster.face >= 0)
    image = np.zeros((camera.height, camera.width, 3), np.uint8)
    image[rows, cols] = 200 + 100 * surface_points(shape.vertices, faces, raster, rows, cols)
    return image


def reader_of_colours(shape, crop):
    """A network for those photographs, which decodes their colours."""

    def network(images):
        image = 255 * images[0].transpose(1, 2, 0)
        inside = image.min(-1) > 135
        beside = ndimage.binary_dilation(inside)
        points, cells = (image - 200) / 100, np.array(inside.shape) // 4
        output = np.zeros((maps.CHANNELS, *cells), np.float32)
        output[maps.CENTRE], output[maps.VISIBLE] = -9, 5
        outline = np.where(beside, np.clip((image.mean(-1) - 100) / 25, -5, 5), -5)
        output[maps.OUTLINE] = (
            outline.reshape(cells[0], 4, -1, 4).transpose(1, 3, 0, 2).reshape(16, *cells)
        )
        away = np.linalg.norm(points[2::4, 2::4, None] - shape.patches, axis=-1)
        output[maps.PATCH] = -((away.transpose(2, 0, 1) / 0.08) ** 2) * inside[2::4, 2::4]
        blobs, count = ndimage.label(ndimage.binary_erosion(inside))
        for blob in range(1, count + 1):
            rows, cols = np.nonzero(blobs == blob)
            if len(rows) > 25:
                seen = np.column_stack([points[rows, cols], np.ones(len(rows))])
                affine = np.linalg.lstsq(seen, np.column_stack([cols, rows]), rcond=None)[0]
                (x, y), size = affine[3], np.linalg.norm(affine[:3]) / np.sqrt(2)
                row, col = np.clip([int(y / 4), int(x / 4)], 0, cells - 1)
                output[maps.CENTRE, row, col] = 5 + size / crop
                output[maps.OFFSET, row, col] = (x - 4 * col - 1.5) / 4, (y - 4 * row - 1.5) / 4
                output[maps.SIZE, row, col] = np.log(size / crop)
        return output[None]

    return network
