"""The models that ``identify`` writes."""

from pathlib import Path
from xml.etree import ElementTree

import yaml

from nextstate.robot.description.packages import package_of
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.holdout import fingerprint
from nextstate.sysid.offline.identification import Identification
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.results import parameter_file
from nextstate.sysid.results.export_mjcf import identified_mjcf
from nextstate.sysid.results.export_urdf import identified_urdf, mesh_search

URDF, MJCF = "identified.urdf", "identified.xml"
ROBOT_FILE, SOURCE_URDF = "robot.yaml", "source.urdf"

_HEADER = f"""\
# Written by nextstate identify. {SOURCE_URDF} was fitted together with the rotor inertias and servo
# gains below. {URDF} was fitted to stand alone, so here it would count the rotors twice.
"""


def write_models(result: Identification, folder: Path, given: Robot | None = None) -> None:
    """Write every model into a folder, which can be moved afterwards.

    ``given`` is the robot as its file has it, where the logs showed it held or turned.
    """
    robot = given or result.robot
    full, logs = result.full.parameters, [fingerprint(log) for log in result.logs]
    path = folder / parameter_file.FILE_NAME
    parameter_file.save_parameters(full, robot, path, logs, result.deviations)
    if (result.mjcf.coulomb != full.coulomb).any():
        parameter_file.save_parameters(result.mjcf, robot, folder / parameter_file.MUJOCO_FILE_NAME)
    if robot.spec.floating_base:  # ``export`` writes it for the user's own simulator
        return
    texts = {
        URDF: identified_urdf(robot, result.urdf),
        MJCF: identified_mjcf(robot, result.mjcf.with_gain_in_servos(), full),
        SOURCE_URDF: identified_urdf(robot, result.source, mounted=False),
        ROBOT_FILE: _robot_file(robot, result.source),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")


def _robot_file(robot: Robot, parameters: Parameters) -> str:
    """The user's own settings, with the identified description, rotors and servo gains."""
    data = robot.spec.model_dump(mode="json", exclude_unset=True)
    data = {"format_version": robot.spec.format_version, **data, "description": SOURCE_URDF}
    data.pop("description_args", None)
    data.pop("packages", None)
    if robot.scene_file:
        data["scene"] = str(robot.scene_file.resolve())
    if packages := _mesh_packages(robot):
        data["packages"] = packages
    for index, joint in enumerate(data["joints"]):
        joint["rotor_inertia"] = _rounded(parameters.rotor_inertia[index])
        for gain in ("stiffness", "damping"):
            if (value := getattr(parameters, gain)[index]) > 0:
                joint[gain] = _rounded(value)
    return _HEADER + yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=10_000)


def _mesh_packages(robot: Robot) -> dict[str, str]:
    """The original description may have found its packages by lying inside them."""
    meshes = ElementTree.fromstring(robot.description.urdf).iter("mesh")
    names = {package_of(mesh.get("filename", "")) for mesh in meshes}
    search = mesh_search(robot)
    found = {name: search.find(name) for name in sorted(filter(None, names))}
    return {name: str(folder) for name, folder in found.items() if folder}


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")
