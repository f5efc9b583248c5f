"""MJCF to URDF. MuJoCo compiles the file, so its defaults, units and frames mean what they do."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from transforms3d.quaternions import quat2mat

from nextstate.core.arrays import Array
from nextstate.robot.description import urdf
from nextstate.robot.description.mjcf_compile import compile_mjcf
from nextstate.robot.description.urdf import UNLIMITED, Notes
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.description.urdf_repair import WORLD, add_joint

# MuJoCo's enumerations, spelled out so that reading a URDF need not import it.
_FREE, _BALL, _SLIDE = 0, 1, 2
_SPHERE, _CAPSULE, _ELLIPSOID, _CYLINDER, _BOX, _MESH = 2, 3, 4, 5, 6, 7
_JOINT_EQUALITY = 2
_JOINT_TRANSMISSION = 0
_AFFINE_BIAS = 1


@dataclass(frozen=True)
class JointHints:
    """What a description says of a joint beyond URDF's own fields. Units are SI."""

    rotor_inertia: float = 0.0
    stiffness: float | None = None
    damping: float | None = None
    home: float | None = None
    gravcomp: float = 0.0  # the compensated share of the mass that the joint carries


def convert_mjcf(root: Element, path: Path, notes: Notes) -> tuple[Element, dict[str, JointHints]]:
    """A URDF ``robot`` with the same rigid-body dynamics, and each joint's hints."""
    model, meshes = compile_mjcf(root, path, notes)
    converter = _Converter(model, meshes, notes)
    converter.robot.set("name", root.get("model") or path.stem)
    for body in range(1, model.nbody):
        converter.add_body(body)
    converter.add_couplings()
    return converter.robot, converter.hints


class _Converter:
    """Each body becomes a link whose origin lies on the axis of the body's last joint."""

    def __init__(self, model: Any, meshes: dict[str, dict[str, str]], notes: Notes) -> None:
        self.robot = Element("robot")
        self.hints: dict[str, JointHints] = {}
        self._model = model
        self._meshes = meshes
        self._notes = notes
        self._links = {0: (WORLD, np.zeros(3))}  # by body: its link, and that link's origin in it
        self._joints: dict[int, Element] = {}
        SubElement(self.robot, "link", name=WORLD)

    def add_body(self, index: int) -> None:
        body = self._model.body(index)
        name = body.name or f"body_{index}"
        parent, parent_origin = self._links[int(body.parentid[0])]
        position, rotation = body.pos - parent_origin, quat2mat(body.quat)
        joints = range(body.jntadr[0], body.jntadr[0] + body.jntnum[0])
        anchor = np.zeros(3)
        for joint in joints:  # a body with several joints becomes a chain of bare links
            held = name if joint == joints[-1] else f"{name}_axis_{joint}"
            position = position + rotation @ (self._model.jnt_pos[joint] - anchor)
            anchor = self._model.jnt_pos[joint]
            self._add_joint(joint, parent, held, position, rotation)
            if held != name:
                SubElement(self.robot, "link", name=held)
            parent, position, rotation = held, np.zeros(3), np.eye(3)
        if not joints:
            weld = add_joint(self.robot, f"{name}_weld", "fixed", parent, name)
            urdf.set_origin(weld, position, rotation)
        self._links[index] = (name, anchor)
        link = SubElement(self.robot, "link", name=name)
        axes = quat2mat(body.iquat)
        Inertial(body.mass[0], body.ipos - anchor, axes * body.inertia @ axes.T).write(link)
        for geom in range(body.geomadr[0], body.geomadr[0] + body.geomnum[0]):
            self._add_shape(link, self._model.geom(geom), anchor)

    def add_couplings(self) -> None:
        model = self._model
        for index in np.flatnonzero(model.eq_active0):
            follower, leader = int(model.eq_obj1id[index]), int(model.eq_obj2id[index])
            if model.eq_type[index] != _JOINT_EQUALITY or leader < 0:
                self._notes.add("Equality constraints that close a loop are left out")
                continue
            offset, multiplier = model.eq_data[index, :2]
            rest = model.qpos0[model.jnt_qposadr[[follower, leader]]]
            urdf.child(self._joints[follower], "mimic").attrib = {
                "joint": self._joints[leader].attrib["name"],
                "multiplier": urdf.spell([multiplier]),
                "offset": urdf.spell([offset + rest[0] - multiplier * rest[1]]),
            }
        if model.ntendon:
            self._notes.add("Tendons are left out, and each joint is driven on its own")

    def _add_joint(
        self, index: int, parent: str, held: str, position: Array, rotation: Array
    ) -> None:
        source = self._model.joint(index)
        name = source.name or f"{held}_joint"
        turning = "revolute" if source.limited[0] else "continuous"
        kinds = {_FREE: "floating", _BALL: "spherical", _SLIDE: "prismatic"}
        joint = add_joint(self.robot, name, kinds.get(int(source.type[0]), turning), parent, held)
        self._joints[index] = joint
        urdf.set_origin(joint, position, rotation)
        if source.type[0] in (_FREE, _BALL):
            return
        SubElement(joint, "axis", xyz=urdf.spell(source.axis))
        urdf.move_origin(joint, -source.qpos0[0])  # MJCF draws the body at the joint's ``ref``
        effort, self.hints[name] = self._drive(index)
        span = source.range if source.limited[0] else (-UNLIMITED, UNLIMITED)
        limit = {"lower": span[0], "upper": span[1], "effort": effort}
        SubElement(joint, "limit", {key: urdf.spell([value]) for key, value in limit.items()})
        friction = {"damping": source.damping[:1], "friction": source.frictionloss}
        SubElement(joint, "dynamics", {key: urdf.spell(value) for key, value in friction.items()})
        if source.stiffness[0]:
            self._notes.add("Joint springs are left out", name)

    def _drive(self, index: int) -> tuple[float, JointHints]:
        """A joint's effort limit (0 if it has none) and hints, from its actuators."""
        model = self._model
        direct = model.actuator_trntype == _JOINT_TRANSMISSION
        efforts, stiffness, damping = [], 0.0, 0.0
        for actuator in np.flatnonzero(direct & (model.actuator_trnid[:, 0] == index)):
            motor = model.actuator(actuator)
            gear = abs(motor.gear[0])
            if motor.forcelimited[0]:
                efforts.append(gear * np.abs(motor.forcerange).max())
            if motor.biastype[0] == _AFFINE_BIAS:
                stiffness -= gear**2 * motor.biasprm[1]
                damping -= gear**2 * motor.biasprm[2]
            elif motor.ctrllimited[0]:
                efforts.append(gear * abs(motor.gainprm[0]) * np.abs(motor.ctrlrange).max())
        if model.jnt_actfrclimited[index]:
            efforts.append(np.abs(model.jnt_actfrcrange[index]).max())
        return min(efforts, default=0.0), JointHints(
            rotor_inertia=float(model.joint(index).armature[0]),
            stiffness=float(stiffness) if stiffness > 0 else None,
            damping=float(damping) if damping > 0 else None,
            home=self._home(index),
            gravcomp=self._gravcomp(int(model.jnt_bodyid[index])),
        )

    def _gravcomp(self, body: int) -> float:
        model, carried = self._model, [body]
        for later in range(body + 1, model.nbody):  # parents come before their children
            carried += [later] if model.body_parentid[later] in carried else []
        mass = model.body_mass[carried]
        return float(mass @ model.body_gravcomp[carried] / max(mass.sum(), 1e-12))

    def _home(self, index: int) -> float | None:
        model = self._model
        if not model.nkey:
            return None
        names = [model.key(key).name for key in range(model.nkey)]
        key = names.index("home") if "home" in names else 0
        return float(model.key_qpos[key, model.jnt_qposadr[index]])

    def _add_shape(self, link: Element, geom: Any, anchor: Array) -> None:
        position, rotation = geom.pos - anchor, quat2mat(geom.quat)
        kind, (radius, half_length, _) = geom.type[0], geom.size
        if kind == _MESH:  # undo the compiler's centring, since URDF takes the file as it is
            mesh = int(geom.dataid[0])
            rotation = rotation @ quat2mat(self._model.mesh_quat[mesh]).T
            position = position - rotation @ self._model.mesh_pos[mesh]
            solid = Element("mesh", self._meshes.get(self._model.mesh(mesh).name, {}))
        elif kind in (_CAPSULE, _CYLINDER):
            length = urdf.spell([2 * half_length])
            solid = Element("cylinder", radius=urdf.spell([radius]), length=length)
            solid.attrib |= {urdf.CAPSULE: "true"} if kind == _CAPSULE else {}
        elif kind in (_BOX, _ELLIPSOID):
            solid = Element("box", size=urdf.spell(2 * geom.size))
        elif kind == _SPHERE:
            solid = Element("sphere", radius=urdf.spell([radius]))
        else:
            return
        collides = geom.contype[0] or geom.conaffinity[0]
        for tag in ("visual", "collision") if collides else ("visual",):
            shape = SubElement(link, tag)
            urdf.set_origin(shape, position, rotation)
            SubElement(shape, "geometry").append(solid)
