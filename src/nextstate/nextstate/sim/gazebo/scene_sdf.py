"""A scene's compiled MuJoCo model, and its ground, as the SDF from which Gazebo builds the same."""

import itertools
import logging
from collections.abc import Iterable
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from nextstate.core.arrays import Array
from nextstate.robot.description.urdf import spell
from nextstate.robot.scene.ground import Blocks
from nextstate.robot.scene.scene import Scene
from nextstate.sim.contact_materials import floor_materials, own_material, self_collisions
from nextstate.sim.gazebo.server import FOLDER, MODEL
from nextstate.sim.translation import surface

_GEOM, _JOINT = mujoco.mjtGeom, mujoco.mjtJoint
_UNTURNED = np.array([1.0, 0.0, 0.0, 0.0])  # wxyz, as everything in the model
_LEAST_MASS, _LEAST_MOMENT = 1e-7, 1e-10  # kg and kg m^2; SDF has no massless link
_MASK_BITS = 16
_GRIP = 100.0  # the ground's friction; DART takes the lesser of two shapes'


class SdfWriter:
    """A free base hangs on three slides and a ball joint, since Gazebo can set only joints' speeds.

    ``joints`` are in the order of MuJoCo's ``qvel``, and are zero at the ``qpos`` ``zero``.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene, model = scene, scene.model
        self.zero: Array = model.qpos0.copy()
        self.joints = [f"joint{joint}" for joint in range(model.njnt)]
        if not scene.planar:
            self.zero[:7] = [0, 0, 0, *_UNTURNED]
            self.joints[:0] = ["slide0", "slide1", "slide2"]
        self._data = mujoco.MjData(model)
        self._data.qpos[:] = self.zero
        mujoco.mj_kinematics(model, self._data)
        others = self_collisions(model, scene)
        self._geoms = sorted({*scene.soles, *others})
        self._masks = _masks(self._geoms, others, model.body_weldid[model.geom_bodyid])
        self.meshes: dict[str, str] = {}  # STL text by file name

    def robot(self, model: Any) -> str:
        """With the masses and the friction of a changed copy of the scene's model."""
        robot = Element("model", name=MODEL)
        _add(robot, "self_collide", str(bool(self._masks)).lower())
        on_floor = floor_materials(model, self._scene)
        for body in np.flatnonzero(model.body_rootid == self._scene.base_body).tolist():
            link = self._add_body(robot, model, body)
            for geom in (geom for geom in self._geoms if model.geom_bodyid[geom] == body):
                material = on_floor.get(geom) or own_material(model, geom)
                for index, (place, shape) in enumerate(self._shapes(geom, material.margin)):
                    collision = _add_collision(link, f"geom{geom}_{index}", shape, material.sliding)
                    _add(collision, "surface/contact/collide_bitmask", self._masks.get(geom, 1))
                    _add_pose(collision, place, model.geom_quat[geom])
        return _text(robot)

    def _add_body(self, robot: Element, model: Any, body: int) -> Element:
        """Several joints become a chain of links with next to no mass."""
        above = model.body_parentid[body]
        parent = f"body{above}" if above else "world"
        joints = [_joint(model, j) for j in np.flatnonzero(model.jnt_bodyid == body).tolist()]
        if not above and not self._scene.planar:
            joints[:0] = [Element("joint", name=n, type="prismatic") for n in self.joints[:3]]
            for slide, axis in zip(joints, np.eye(3), strict=False):
                _add(slide, "axis/xyz", spell(axis))
        joints = joints or [Element("joint", name=f"weld{body}", type="fixed")]
        for joint in joints:
            is_last = joint is joints[-1]
            name = f"body{body}" if is_last else f"after_{joint.get('name')}"
            link = SubElement(robot, "link", name=name)
            _add_pose(link, self._data.xpos[body], self._data.xquat[body])
            _add(link, "inertial/mass", max(is_last * model.body_mass[body], _LEAST_MASS))
            moments = is_last * model.body_inertia[body] + _LEAST_MOMENT
            for tag, moment in zip(("ixx", "iyy", "izz"), moments, strict=True):
                _add(link, f"inertial/inertia/{tag}", moment)
            _add_pose(_add(link, "inertial"), model.body_ipos[body], model.body_iquat[body])
            _add(joint, "parent", parent)
            _add(joint, "child", parent := name)
            robot.append(joint)
        return link

    def _shapes(self, geom: int, margin: float) -> list[tuple[Array, dict[str, Any]]]:
        """Each with its place, and the texts under ``geometry``."""
        model = self._scene.model
        kind, size, place = model.geom_type[geom], model.geom_size[geom], model.geom_pos[geom]
        ball = {"sphere/radius": size[0] + margin}
        if kind == _GEOM.mjGEOM_SPHERE:
            return [(place, ball)]
        if kind == _GEOM.mjGEOM_BOX:
            return [(place, {"box/size": spell(2 * (size + margin))})]
        if kind == _GEOM.mjGEOM_CYLINDER:
            radius, half = size[:2] + margin
            return [(place, {"cylinder/radius": radius, "cylinder/length": 2 * half})]
        if kind == _GEOM.mjGEOM_CAPSULE:  # it gets one contact point, and would rock on that
            end = np.empty(3)
            mujoco.mju_rotVecQuat(end, np.array([0, 0, size[1]]), model.geom_quat[geom])
            whole = {"capsule/radius": 0.98 * size[0] + margin, "capsule/length": 2 * size[1]}
            return [(place, whole), (place + end, ball), (place - end, ball)]
        if (name := f"geom{geom}.stl") not in self.meshes:
            self.meshes[name] = _hull_stl(surface(model, geom)[0])
        return [(place, {"mesh/uri": f"{FOLDER}/{name}"})]


def ground_sdf(blocks: Blocks | None) -> str:
    """A plane, or a model ``ground<n>`` for each box."""
    shapes = [{"plane/normal": "0 0 1"}]
    if blocks is not None:
        shapes = [{"box/size": spell(2 * half)} for half in blocks.half_sizes]
    models = []
    for index, shape in enumerate(shapes):
        models.append(model := Element("model", name=f"ground{index}"))
        _add(model, "static", "true")
        collision = _add_collision(SubElement(model, "link", name="link"), "shape", shape, _GRIP)
        _add(collision, "surface/contact/collide_bitmask", 2**_MASK_BITS - 1)
        if blocks is not None:
            _add_pose(model, blocks.centres[index], blocks.turns[index])
    return "".join(map(_text, models))


def _joint(model: Any, joint: int) -> Element:
    if model.jnt_type[joint] == _JOINT.mjJNT_FREE:
        return Element("joint", name=f"joint{joint}", type="ball")
    kind = "prismatic" if model.jnt_type[joint] == _JOINT.mjJNT_SLIDE else "revolute"
    element = Element("joint", name=f"joint{joint}", type=kind)
    _add_pose(element, model.jnt_pos[joint], _UNTURNED)
    _add(element, "axis/xyz", spell(model.jnt_axis[joint]))
    _add(element, "axis/dynamics/friction", model.dof_frictionloss[model.jnt_dofadr[joint]])
    if model.jnt_limited[joint]:
        lower, upper = model.jnt_range[joint] - model.qpos0[model.jnt_qposadr[joint]]
        _add(element, "axis/limit/lower", lower + model.jnt_margin[joint])
        _add(element, "axis/limit/upper", upper - model.jnt_margin[joint])
    return element


def _masks(geoms: list[int], others: dict[int, frozenset[int]], weld: Any) -> dict[int, int]:
    """Shapes collide if their masks share a bit, so each bit is a set of which all pairs may.

    Empty if no parts of the robot are to collide.
    """
    open_pairs = {(a, b) for a in others for b in others[a] if a < b}
    if not open_pairs:
        return {}
    masks = dict.fromkeys(geoms, 0)
    for bit in range(_MASK_BITS):
        waiting = [geom for geom in geoms if not masks[geom]]  # the ground needs a bit of each
        members = list(min(open_pairs)) if open_pairs else waiting[:1]
        while candidates := [
            geom
            for geom in geoms
            if geom not in members
            and all(weld[geom] == weld[m] or m in others.get(geom, ()) for m in members)
        ]:
            members.append(max(candidates, key=lambda g: _new(g, members, open_pairs)))
        open_pairs -= set(itertools.combinations(sorted(members), 2))
        masks.update({geom: masks[geom] | 1 << bit for geom in members})
        if not open_pairs and all(masks.values()):
            return masks
    if not all(masks.values()):
        masks = {}
    lost = f"{len(open_pairs)} pairs of the robot's shapes" if masks else "the robot's parts"
    logging.getLogger(__name__).warning("Gazebo lets %s pass through each other", lost)
    return masks


def _new(geom: int, members: Iterable[int], open_pairs: set[tuple[int, int]]) -> int:
    return sum((min(geom, other), max(geom, other)) in open_pairs for other in members)


def _add_collision(link: Element, name: str, shape: dict[str, Any], friction: float) -> Element:
    collision = SubElement(link, "collision", name=name)
    for path, value in shape.items():
        _add(collision, f"geometry/{path}", value)
    for direction in ("mu", "mu2"):
        _add(collision, f"surface/friction/ode/{direction}", friction)
    return collision


def _hull_stl(vertices: Array) -> str:
    """MuJoCo collides with a mesh's convex hull."""
    hull, facets = ConvexHull(vertices), []
    for corners, normal in zip(hull.points[hull.simplices], hull.equations[:, :3], strict=True):
        is_outward = np.cross(corners[1] - corners[0], corners[2] - corners[0]) @ normal > 0
        loop = "".join(
            f"vertex {spell(corner)}\n" for corner in corners[:: 1 if is_outward else -1]
        )
        facets.append(f"facet normal {spell(normal)}\nouter loop\n{loop}endloop\nendfacet\n")
    return f"solid hull\n{''.join(facets)}endsolid hull\n"


def _add_pose(element: Element, place: Array, turn: Array) -> None:
    pose = SubElement(element, "pose", rotation_format="quat_xyzw")
    pose.text = spell([*place, *turn[[1, 2, 3, 0]]])


def _add(element: Element, path: str, value: object = None) -> Element:
    for tag in path.split("/"):
        found = element.find(tag)
        element = SubElement(element, tag) if found is None else found
    if value is not None:
        element.text = str(value)
    return element


def _text(element: Element) -> str:
    return ElementTree.tostring(element, encoding="unicode")
