"""What ``export`` writes: the robot's files, its values, and a module for the trainer."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.core.errors import InputError
from nextstate.core.files import new_folder, refuse_existing
from nextstate.robot.description.urdf import listing
from nextstate.robot.description.xml_reader import read_xml
from nextstate.robot.robot import Robot
from nextstate.sysid.export import ranges
from nextstate.sysid.export.converted import Converted
from nextstate.sysid.export.identified import Identified, read_identified
from nextstate.sysid.export.links import Link, Links
from nextstate.sysid.export.own_mjcf import OwnMjcf, principal

TRAINERS = ("mjlab", "isaaclab", "playground")
VALUES, MODULE, ROBOT = "identified.json", "identified_robot.py", "robot"
FORMAT_VERSION = 1
_TEMPLATES = Path(__file__).parent / "templates"
_USUAL_STEP = 0.005  # s, of Isaac Lab's tasks

Files = dict[Path, bytes | Path]  # contents, or the file to copy, by the place in ``ROBOT``


def export(model: Path, robot: Robot, trainer: str, out: Path) -> dict[str, Any]:
    """Write a new folder. Returns what is in ``VALUES``, and where things are."""
    if trainer not in TRAINERS:
        raise InputError(f"--to: got '{trainer}'. Accepted: {', '.join(TRAINERS)}")
    refuse_existing(out)
    described = Links(robot)
    found = read_identified(model, robot, described)
    links = described.changed(found.bodies)
    if described.impossible:
        found.warnings.append(
            f"No real body has the inertia that was fitted to {listing(described.impossible)}, so "
            "the nearest was taken. `nextstate identify` fits only possible ones."
        )
    if robot.description.floating_base and not robot.spec.floating_base:
        found.warnings.append(
            "The robot file holds the base, so the trainer will too. To train a walker, set "
            "floating_base: true in it and export again."
        )
    files, places, own = _robot_files(robot, found, links, trainer)
    if trainer == "isaaclab":
        found.warnings += _isaac_lab_warnings(robot, found)
    values = {
        "format_version": FORMAT_VERSION,
        "robot": robot.spec.name,
        "identified_by": found.source,
        **places,
        **_values(robot, found, links, own),
        "left_out": found.left_out,
        "warnings": found.warnings,
    }
    with new_folder(out) as folder:
        for place, content in files.items():
            (file := folder / ROBOT / place).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else content.read_bytes())
        text = json.dumps(_rounded(values), indent=1, allow_nan=False)
        (folder / VALUES).write_text(text + "\n", encoding="utf-8")
        shutil.copyfile(_TEMPLATES / f"{trainer}.py.txt", folder / MODULE)
    return {"out": str(out), "to": trainer, "module": MODULE, "values": VALUES, **json.loads(text)}


def _robot_files(
    robot: Robot, found: Identified, links: dict[str, Link], trainer: str
) -> tuple[Files, dict[str, Any], OwnMjcf | None]:
    """The files, what ``VALUES`` says of them, and the user's MJCF if that is among them."""
    files: Files = {}
    is_mjcf = read_xml(robot.description.path).tag == "mujoco"
    converted = Converted(robot, found, links, is_mjcf)
    own = OwnMjcf(robot) if is_mjcf else None
    if own and (absent := own.lacks(links)):
        own = None
        found.warnings.append(
            f"The description's text has no element named {listing(absent)}, so the MJCF is a "
            "new one, without its sensors and contact settings."
        )
    if own:
        own.change(found, links)
        files, main = own.files()
        if own.absolute:
            found.warnings.append(
                f"Named by absolute paths, so not copied: {listing(own.absolute)}."
            )
    else:
        files[main := Path("robot.xml")] = converted.mjcf().encode()
    places: dict[str, Any] = {"mjcf": (ROBOT / main).as_posix()}
    if trainer == "isaaclab" or not is_mjcf:
        files[Path("robot.urdf")] = converted.urdf().encode()
        places["urdf"] = f"{ROBOT}/robot.urdf"
    places["missing_files"] = list(dict.fromkeys(own.missing if own else converted.missing))
    if places["missing_files"]:
        names = listing(Path(name).name for name in places["missing_files"])
        found.warnings.append(f"Not found, so copy them in if the description is to load: {names}.")
    return {**converted.meshes, **files}, places, own


def _values(
    robot: Robot, found: Identified, links: dict[str, Link], own: OwnMjcf | None
) -> dict[str, Any]:
    anchors, gears = (own.anchors(), own.gears) if own else ({}, {})
    spans = {name: ranges.joint_range(name, each) for name, each in found.joints.items()}
    joints = {
        joint: {
            "home": robot.home[index],
            "effort_limit": found.effort_limit[index],
            "gear": gears.get(joint, found.joints["motor_gain"].value[index]),
            **{
                name: {"value": each.value[index], "range": spans[name][index]}
                for name, each in found.joints.items()
            },
        }
        for index, joint in enumerate(robot.joints)
    }
    bodies = {
        name: {
            "changed": link.is_changed,
            "mass": {"value": link.inertial.mass, "range": ranges.mass_range(link)},
            "centre": link.inertial.centre + anchors.get(name, 0.0),
            "centre_within": ranges.centre_range(link),
            **dict(zip(("moments", "axes_wxyz"), principal(link.inertial), strict=True)),
        }
        for name, link in links.items()
        if not anchors or name in anchors  # a body with several joints has links between them
    }
    return {
        "command": robot.spec.command.kind,
        "period": robot.period,
        "base_height": robot.scene.height if robot.spec.floating_base else None,
        "gravity": found.gravity,
        "delay": {"value": found.delay.value, "range": ranges.delay_range(found.delay, found.lag)},
        "lag": found.lag.value,
        "joints": joints,
        "bodies": bodies,
    }


def _isaac_lab_warnings(robot: Robot, found: Identified) -> list[str]:
    """Its delayed actuator computes the torque itself, once in each physics step."""
    warnings = []
    if robot.spec.floating_base and robot.scene.planar:
        warnings.append("A URDF cannot keep the base in a plane, so in Isaac Lab it is free.")
    if robot.spec.command.kind == "effort":
        warnings.append("Isaac Lab has no motor gain for torque: scale your action by MOTOR_GAIN.")
    gain, stiffness, damping = (
        found.joints[k].value for k in ("motor_gain", "stiffness", "damping")
    )
    inertia = np.maximum(robot.inertia - robot.rotor_inertia, 0.0) + found.joints["armature"].value
    rate = np.maximum(gain * damping / inertia / 2, np.sqrt(gain * stiffness / inertia) / 2).max()
    if rate * _USUAL_STEP > 1:
        warnings.append(
            f"These servos are stable in Isaac Lab only with sim.dt under {1 / rate:.2g} s."
        )
    return warnings


def _rounded(value: Any) -> Any:
    """Plain data, with the digits that mean something."""
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return _rounded(value.tolist())
    if isinstance(value, list | tuple):
        return [_rounded(each) for each in value]
    return float(f"{value:.8g}") if isinstance(value, float) else value
