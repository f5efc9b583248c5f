"""MuJoCo Playground's Go1, which the benchmarks use and the project does not carry."""

from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.policy.importers.importer import import_policy
from nextstate.robot.robot import Robot

FOLDER = Path("policies/mujoco_playground_go1")  # within the folder of third-party data


def import_go1(data: Path, out: Path) -> Robot:
    """Import it from the folder of third-party data into the new folder ``out``."""
    scene = data / FOLDER / "xmls/scene_mjx_feetonly_flat_terrain.xml"
    check = import_policy(data / FOLDER / "go1_policy.onnx", scene, out).check
    if not (check.verdict and check.verdict.behaves):
        raise InputError(f"{data / FOLDER}: {' '.join(check.warnings)}")
    return check.robot
