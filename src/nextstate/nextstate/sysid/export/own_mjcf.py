"""The user's MJCF files, with nothing changed but the identified values."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from transforms3d.quaternions import mat2quat, quat2mat

from nextstate.core.arrays import Array
from nextstate.robot.description.mjcf_compile import compile_mjcf
from nextstate.robot.description.urdf import Notes
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.description.xml_reader import read_xml
from nextstate.robot.robot import Robot
from nextstate.sysid.export.identified import Identified
from nextstate.sysid.export.links import Link
from nextstate.sysid.export.xml_text import MjcfText, Tag

_SAME = 1e-5  # relative
_ORIENTATIONS = ("quat", "axisangle", "euler", "xyaxes", "zaxis")
_FILE_ATTRIBUTES = (
    "file",
    *(f"file{side}" for side in ("right", "left", "up", "down", "front", "back")),
)


class OwnMjcf:
    """Values go on the elements themselves, so a default class keeps its meaning for the rest."""

    def __init__(self, robot: Robot) -> None:
        self._robot, path = robot, robot.description.path
        self._text = MjcfText(path)
        self._model, _ = compile_mjcf(read_xml(path), path, Notes())
        self._bodies = {tag.get("name"): tag for tag in self._text.all("body")}
        self._joints = {
            tag.get("name"): tag for tag in self._text.all("joint") if tag.is_in("body")
        }
        self.gears: dict[str, float] = {}  # of torque motors, as written, by joint
        self.missing: list[str] = []  # files that it names, and that are not there
        self.absolute: list[str] = []  # files that it names by a path of this machine

    def lacks(self, links: dict[str, Link]) -> list[str]:
        """What has to change and is not in the text, as after ``attach``, or without a name."""
        real = {self._model.body(i).name or f"body_{i}" for i in range(self._model.nbody)}
        bodies = [name for name, link in links.items() if link.is_changed and name in real]
        absent = [name for name in self._robot.joints if name not in self._joints]
        return absent + [name for name in bodies if name not in self._bodies]

    def anchors(self) -> dict[str, Array]:
        """Where each body's link has its origin, which is on the axis of its last joint."""
        model, found = self._model, {}
        for body in map(model.body, range(1, model.nbody)):
            last = body.jntadr[0] + body.jntnum[0] - 1
            found[body.name] = model.jnt_pos[last].copy() if body.jntnum[0] else np.zeros(3)
        return found

    def change(self, found: Identified, links: dict[str, Link]) -> None:
        """Write whatever differs from the description."""
        for index, name in enumerate(self._robot.joints):
            values = {key: float(each.value[index]) for key, each in found.joints.items()}
            limit = found.effort_limit[index] / self._robot.max_effort[index]
            is_damped = [self._change_motor(*each, values, limit) for each in self._motors(name)]
            # A position actuator with no kv leaves the servo's damping to the joint.
            servo = 0.0 if all(is_damped) else values["motor_gain"] * values["damping"]
            joint, tag = self._model.joint(name), self._joints[name]
            _put(tag, "armature", joint.armature, [values["armature"]])
            _put(tag, "frictionloss", joint.frictionloss, [values["friction"]])
            _put(tag, "damping", joint.damping[:1], [values["viscous"] + servo])
            if self._model.jnt_actfrclimited[joint.id]:  # it bounds the sum of the joint's motors
                most = self._model.jnt_actfrcrange[joint.id]
                _put(tag, "actuatorfrcrange", most, values["motor_gain"] * limit * most)
        anchors = self.anchors()
        changed = {
            name: replace(link.inertial, centre=link.inertial.centre + anchors[name])
            for name, link in links.items()
            if link.is_changed
            and name in anchors  # the links between a body's joints weigh nothing
        }
        if changed:
            self._change_bodies(changed)
        self._change_gravity(found.gravity)

    def files(self) -> tuple[dict[Path, bytes | Path], Path]:
        """Contents, or files to copy, and the main one. They lie to each other as they did."""
        files: dict[Path, bytes | Path] = {**self._text.contents()}
        climbed = [self._text.path.parent]  # folders that relative paths pass through
        for tag in self._text.tags:
            for named in filter(None, map(tag.get, _FILE_ATTRIBUTES)):
                choices = self._places(tag, named)
                base, path = next((c for c in choices if _joined(*c).is_file()), choices[0])
                if not (file := _joined(base, path)).is_file():
                    self.missing.append(named)
                elif os.path.isabs(path):
                    self.absolute.append(named)
                else:
                    files.setdefault(file, file)
                    climbed.append(
                        _joined(base, "../" * Path(os.path.normpath(path)).parts.count(".."))
                    )
        root = os.path.commonpath([*climbed, *(file.parent for file in files)])
        placed = {file.relative_to(root): content for file, content in files.items()}
        return placed, self._text.path.relative_to(root)

    def _places(self, tag: Tag, named: str) -> list[tuple[Path, str]]:
        """Where MuJoCo looks for a file: folders, and paths from them."""
        own = {"texture": "texturedir", "include": "", "model": ""}.get(tag.name, "meshdir")
        compilers = self._text.all("compiler")[::-1] if own else []
        folders = [each.get(own) or each.get("assetdir") for each in compilers]
        path = os.path.join(next(filter(None, folders), ""), named)
        return [(self._text.path.parent, path), (tag.file.parent, named), (tag.file.parent, path)]

    def _motors(self, joint: str) -> list[tuple[Tag, Any]]:
        tags = [tag for tag in self._text.tags if tag.parent and tag.parent.name == "actuator"]
        tags = [tag for tag in tags if tag.name != "include" and tag.get("joint") == joint]
        model = self._model
        on_joint = (model.actuator_trntype == 0) & (
            model.actuator_trnid[:, 0] == model.joint(joint).id
        )
        motors = [model.actuator(int(index)) for index in np.flatnonzero(on_joint)]
        return list(zip(tags, motors, strict=False))

    def _change_motor(self, tag: Tag, motor: Any, values: dict[str, float], limit: float) -> bool:
        """Returns False for a position servo that has no damping of its own."""
        gain, gear = values["motor_gain"], float(motor.gear[0])
        stiffness, damping = (gain * values[key] / gear**2 for key in ("stiffness", "damping"))
        _, spring, damper = -motor.biasprm[:3] * (motor.biastype[0] == 1)
        if not (spring or damper):  # the trainer computes the torque
            self.gears[tag.get("joint") or ""] = gain * gear
            _put(tag, "gear", motor.gear[:1], [gain * gear])
            return True
        if motor.forcelimited[0]:
            _put(tag, "forcerange", motor.forcerange, gain * limit * motor.forcerange)
        if not (stiffness if spring else damping):  # the robot takes another kind of command
            return True
        damping *= bool(damper)
        if tag.name == "general":
            _put(tag, "gainprm", motor.gainprm[:1], [stiffness if spring else damping])
            bias = [motor.biasprm[0], -stiffness * bool(spring), -damping]
            _put(tag, "biasprm", motor.biasprm[:3], bias)
        elif not np.allclose([spring, damper], [stiffness * bool(spring), damping], _SAME, 0.0):
            if spring:
                _put(tag, "kp", [spring], [stiffness])
            if damper:  # always, since a damping ratio would follow the new stiffness
                tag.set("dampratio", None)
                tag.set("kv", spelled([damping]))
        return bool(damper)

    def _change_bodies(self, changed: dict[str, Inertial]) -> None:
        """The compiler must not overrule them, and the others stay as it had them."""
        model, pinned = self._model, False
        for compiler in self._text.all("compiler"):
            if compiler.get("inertiafromgeom") == "true":
                compiler.set("inertiafromgeom", "auto")
                pinned |= bool(self._text.all("inertial"))
            if float(compiler.get("settotalmass") or 0) > 0:
                compiler.set("settotalmass", None)
                pinned = True
        stated = {tag.parent: tag for tag in self._text.all("inertial")}
        for body, tag in zip(
            map(model.body, range(1, model.nbody)), self._text.all("body"), strict=False
        ):
            axes = quat2mat(body.iquat)
            old = Inertial(float(body.mass[0]), body.ipos, axes * body.inertia @ axes.T)
            if body.name not in changed and not (pinned and old.mass):
                continue
            new, own = changed.get(body.name, old), stated.get(tag)
            if own is None:
                pairs = (f'{key}="{value}"' for key, value in _attributes(new, False).items())
                tag.inserted.append(f"<inertial {' '.join(pairs)}/>")
                continue
            same = {"mass": _is_same(old.mass, new.mass), "pos": _is_same(old.centre, new.centre)}
            for key, value in _attributes(new, own.get("fullinertia") is not None).items():
                if pinned or not same.get(key, _is_same(old.inertia, new.inertia)):
                    for other in _ORIENTATIONS[1:] * (key == "quat"):
                        own.set(other, None)
                    own.set(key, value)

    def _change_gravity(self, gravity: float) -> None:
        old = self._model.opt.gravity
        if not old.any() or _is_same(gravity, 9.81):
            return
        new = spelled(old * gravity / np.linalg.norm(old))
        if options := self._text.all("option"):
            options[-1].set("gravity", new)
        else:
            self._text.tags[0].inserted.append(f'<option gravity="{new}"/>')


def spelled(values: Iterable[float]) -> str:
    """Numbers as people write them in an attribute."""
    return " ".join(f"{value + 0.0:.8g}" for value in values)


def principal(inertial: Inertial) -> tuple[Array, Array]:
    """The principal moments, and their axes as a wxyz quaternion. Rounding leaves them possible."""
    moments, axes = np.linalg.eigh(inertial.inertia)
    moments += 1e-6 * moments.max()
    return moments, mat2quat(axes * np.sign(np.linalg.det(axes)))


def _attributes(inertial: Inertial, full: bool) -> dict[str, str]:
    start = {"pos": spelled(inertial.centre), "mass": spelled([inertial.mass])}
    moments, quaternion = principal(inertial)
    if not full:
        return start | {"quat": spelled(quaternion), "diaginertia": spelled(moments)}
    axes = quat2mat(quaternion)
    cells = (axes * moments @ axes.T)[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
    return start | {"fullinertia": spelled(cells)}


def _put(tag: Tag, attribute: str, old: Any, new: Any) -> None:
    if not _is_same(old, new):
        tag.set(attribute, spelled(new))


def _is_same(old: Any, new: Any) -> bool:
    return bool(np.abs(np.subtract(old, new)).max() <= _SAME * np.abs(old).max() + 1e-12)


def _joined(folder: Path, path: str) -> Path:
    return Path(os.path.normpath(folder / path))
