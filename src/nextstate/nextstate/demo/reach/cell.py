"""The files of the reach demo, as a user would write them, and the estimator that they name."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import trimesh

from nextstate.core.files import new_folder
from nextstate.robot.description.description import resolve_description
from nextstate.vision.camera import load_camera
from nextstate.vision_training.recipe import Recipe

_SHIPPED = Path(__file__).parent / "shipped"
_DUCK_SCALE = 0.05  # as in PyBullet's own URDF of it
DISTANCE = (0.15, 0.5)  # m from the camera, on the way from home to the duck


def write_cell(folder: Path) -> Path:
    """All but the estimator. Returns the robot file."""
    shutil.copytree(_SHIPPED, folder, ignore=shutil.ignore_patterns("__pycache__"))
    duck = trimesh.load_mesh(resolve_description("package://pybullet_data/duck.obj", folder))
    upright = trimesh.transformations.rotation_matrix(np.pi / 2, (1, 0, 0))
    duck.apply_transform(upright).apply_scale(_DUCK_SCALE)
    duck.apply_translation(-duck.bounds.mean(0)).export(folder / "duck.obj")
    return folder / "robot.yaml"


def train_estimator(
    folder: Path, recipe: Recipe, progress: Callable[[str], None] = lambda text: None
) -> None:
    """What ``vision train`` does, on one core. It knows the mesh and the calibration alone."""
    from nextstate.vision_training.target import read_target
    from nextstate.vision_training.trainer import use_cores
    from nextstate.vision_training.training import train_model

    use_cores(1)
    target = read_target(folder / "duck.obj", load_camera(folder / "wrist.yaml"), recipe, "m")
    with new_folder(folder / "estimator") as estimator:
        train_model(target, recipe, estimator, progress=progress)
