"""Labelled photographs in the BOP benchmark's format."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.schema import read_json
from nextstate.vision.camera import Camera, camera_from_info
from nextstate.vision.images import read_image, require_images

LINEMOD = {
    "duck": 9,
    "ape": 1,
    "drill": 8,
    "can": 5,
    "cat": 6,
    "eggbox": 10,
    "glue": 11,
    "punch": 12,
}
_LEAST_VISIBLE = 0.7


@dataclass(frozen=True)
class Label:
    """The object's pose in one photograph."""

    file: Path
    rotation: Rotation
    position: Array  # m
    box: tuple[int, int, int, int]  # x, y, width and height, in pixels


@dataclass(frozen=True)
class Case:
    """One object. Every other photograph is for alignment, without its label."""

    name: str
    mesh: Path  # mm
    camera: Camera
    labels: list[Label]  # of all the photographs in which enough of it is visible
    unlabelled: list[Path]


def read_cases(data: Path) -> list[Case]:
    """``data`` is a scene's folder, or holds it as ``pose_images/linemod_occluded``."""
    places = (data, data / "linemod_occluded", data / "pose_images" / "linemod_occluded")
    folder = next((place for place in places if (place / "scene_gt.json").is_file()), None)
    if folder is None:
        raise InputError(f"--data: {data} has no pose_images/linemod_occluded/scene_gt.json")
    poses, extents, cameras = (
        read_json(folder / f"scene_{part}.json") for part in ("gt", "gt_info", "camera")
    )
    files = {str(int(file.stem)): file for file in require_images(folder / "rgb")}
    first = next(iter(files))
    height, width, _ = read_image(files[first]).shape
    camera = camera_from_info({"width": width, "height": height, "k": cameras[first]["cam_K"]})
    cases = []
    for name, number in LINEMOD.items():
        labels = [
            Label(
                file,
                Rotation.from_matrix(np.reshape(pose["cam_R_m2c"], (3, 3))),  # made orthonormal
                np.array(pose["cam_t_m2c"]) / 1e3,
                tuple(extent["bbox_obj"]),
            )
            for key, file in files.items()
            for pose, extent in zip(poses.get(key, ()), extents.get(key, ()), strict=True)
            if pose["obj_id"] == number and extent["visib_fract"] >= _LEAST_VISIBLE
        ]
        if labels and (mesh := folder / "models" / f"obj_{number:06d}.ply").is_file():
            cases.append(Case(name, mesh, camera, labels, list(files.values())[::2]))
    return cases
