"""A scene's compiled MuJoCo model as the URDF from which PyBullet builds the same robot."""

import itertools
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array
from nextstate.robot.description.urdf import spell
from nextstate.robot.scene.scene import Scene
from nextstate.sim.contact_materials import floor_materials, own_material, self_collisions
from nextstate.sim.translation import surface

_GEOM, _JOINT = mujoco.mjtGeom, mujoco.mjtJoint
_UNTURNED = np.array([1.0, 0.0, 0.0, 0.0])  # wxyz, as everything in the model
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_POINT = 1e-5  # m, the radius of a box's corner
_INSET = 0.1  # of a shape's least half size, which keeps it clear of a flat floor
_LIGHTEST = 1e-9  # kg; with no mass at all, PyBullet would fix the base
_HIDDEN_GROUP = 3  # MuJoCo's viewer draws the groups below it


@dataclass(frozen=True)
class Collider:
    """Geoms of one body that share a link, because PyBullet has one material for each link."""

    link: str
    geoms: tuple[int, ...]
    meets: frozenset[int] | None  # the robot's geoms that they can touch; None is the floor


class UrdfWriter:
    """Body ``n`` is the link ``body<n>``, and joint ``n`` is ``joint<n>``, zero at its ``ref``.

    ``meets_edges`` is for ground that is not flat.
    """

    def __init__(self, scene: Scene, visuals: bool, meets_edges: bool = False) -> None:
        self._scene, self._visuals, self._meets_edges = scene, visuals, meets_edges
        model = self._model = scene.model
        self.bodies: list[int] = np.flatnonzero(model.body_rootid == scene.base_body).tolist()
        # A URDF link has its origin at its joint.
        self._anchor = np.zeros((model.nbody, 3))
        for joint in range(0 if scene.planar else 1, model.njnt):
            self._anchor[model.jnt_bodyid[joint]] = model.jnt_pos[joint]
        self._floor = floor_materials(model, scene)
        self.colliders = self._group(self_collisions(model, scene))
        self._meshes: dict[str, str] = {}  # OBJ text by file name
        self._robot = Element("robot", name="robot")
        self._links: dict[str, Element] = {}
        self._add_link("root", 0.0 if scene.planar else _LIGHTEST)
        for body in self.bodies:
            self._add_body(body)
        for collider in self.colliders:
            self._add_collider(collider)
        self.link_count = len(self._links)

    def write(self, model: Any, folder: Path) -> Path:
        """Save it with the masses of a changed copy of the scene's model."""
        for body in self.bodies:
            link = self._links[f"body{body}"]
            link[0] = inertial = _inertial(model.body_mass[body], model.body_inertia[body])
            _origin(inertial, model.body_ipos[body] - self._anchor[body], model.body_iquat[body])
        for name, text in self._meshes.items():
            (folder / name).write_text(text, encoding="utf-8")
        ElementTree.indent(self._robot)  # PyBullet breaks long lines, even inside a number
        ElementTree.ElementTree(self._robot).write(folder / "robot.urdf")
        return folder / "robot.urdf"

    def _group(self, others: dict[int, frozenset[int]]) -> list[Collider]:
        model, groups = self._model, dict[tuple[Any, ...], list[int]]()
        for geom, material in self._floor.items():
            groups.setdefault((model.geom_bodyid[geom], None, material), []).append(geom)
        for geom, meets in others.items():
            key = (model.geom_bodyid[geom], meets, own_material(model, geom))
            groups.setdefault(key, []).append(geom)
        colliders: list[Collider] = []
        for (body, touched, _), geoms in groups.items():
            link = f"body{body}"
            if any(collider.link == link for collider in colliders):
                link = f"geom{geoms[0]}_{len(colliders)}"
            colliders.append(Collider(link, tuple(geoms), touched))
        return colliders

    def _add_link(self, name: str, mass: float = 0.0) -> None:
        self._links[name] = SubElement(self._robot, "link", name=name)
        self._links[name].append(_inertial(mass, np.zeros(3)))

    def _attach(self, child: str, parent: str, place: Array, turn: Array = _UNTURNED) -> Element:
        self._add_link(child)
        joint = SubElement(self._robot, "joint", name=f"{child}_mount", type="fixed")
        SubElement(joint, "parent", link=parent)
        SubElement(joint, "child", link=child)
        _origin(joint, place, turn)
        return joint

    def _add_body(self, body: int) -> None:
        model, above = self._model, int(self._model.body_parentid[body])
        parent = f"body{above}" if above else "root"
        place, turn = model.body_pos[body] - self._anchor[above], model.body_quat[body]
        joints = np.flatnonzero(model.jnt_bodyid == body).tolist()
        if body == self._scene.base_body and not self._scene.planar:
            place, turn, joints = np.zeros(3), _UNTURNED, []
        if not joints:
            self._attach(f"body{body}", parent, place, turn)
        for joint in joints:  # several become a chain of massless links
            child = f"body{body}" if joint == joints[-1] else f"between{joint}"
            pivot = place + _rotation(turn).apply(model.jnt_pos[joint])
            self._make_movable(self._attach(child, parent, pivot, turn), joint)
            parent, place, turn = child, -model.jnt_pos[joint], _UNTURNED
        if self._visuals:
            self._add_visuals(body)

    def _make_movable(self, element: Element, joint: int) -> None:
        model = self._model
        kind, limits = "continuous", (1.0, -1.0)  # which is how PyBullet spells no limits
        if model.jnt_limited[joint]:
            kind = "revolute"
            limits = model.jnt_range[joint] - model.qpos0[model.jnt_qposadr[joint]]
            limits = (limits[0] + model.jnt_margin[joint], limits[1] - model.jnt_margin[joint])
        if model.jnt_type[joint] == _JOINT.mjJNT_SLIDE:
            kind = "prismatic"
        element.attrib.update(name=f"joint{joint}", type=kind)
        SubElement(element, "axis", xyz=spell(model.jnt_axis[joint]))
        lower, upper = spell(limits).split()
        SubElement(element, "limit", lower=lower, upper=upper, effort="0", velocity="0")

    def _add_collider(self, collider: Collider) -> None:
        model = self._model
        if collider.link not in self._links:
            self._attach(collider.link, f"body{model.geom_bodyid[collider.geoms[0]]}", np.zeros(3))
        link = self._links[collider.link]
        for geom in collider.geoms:
            if collider.meets is not None:
                self._add_shape(link, "collision", geom, own_material(model, geom).margin)
                continue
            # PyBullet finds one point of a shape on each step, and remembers the earlier ones.
            # Only a capsule's ends and a box's corners can touch a plane, so each is a sphere.
            size, margin = model.geom_size[geom], self._floor[geom].margin
            if model.geom_type[geom] == _GEOM.mjGEOM_CAPSULE:
                centres, radius = np.outer([-1, 1], [0, 0, size[1]]), size[0]
            elif model.geom_type[geom] == _GEOM.mjGEOM_BOX:
                centres, radius = _CORNERS * (size - _POINT), _POINT
            else:
                self._add_shape(link, "collision", geom, margin)
                continue
            for centre in _rotation(model.geom_quat[geom]).apply(centres):
                geometry = self._geometry(link, "collision", geom, centre)
                SubElement(geometry, "sphere", radius=spell([radius + margin]))
            if self._meets_edges:  # one can come between those spheres
                self._add_shape(link, "collision", geom, margin - _INSET * size[size > 0].min())

    def _add_visuals(self, body: int) -> None:
        model, link = self._model, self._links[f"body{body}"]
        geoms = np.flatnonzero(model.geom_bodyid == body).tolist()
        for geom in [geom for geom in geoms if model.geom_group[geom] < _HIDDEN_GROUP] or geoms:
            self._add_shape(link, "visual", geom, 0.0)
            material = SubElement(link[-1], "material", name=f"colour{geom}")
            SubElement(material, "color", rgba=spell(model.geom_rgba[geom]))

    def _geometry(self, link: Element, role: str, geom: int, shift: Array | float = 0.0) -> Element:
        model, element = self._model, SubElement(link, role)
        place = model.geom_pos[geom] - self._anchor[model.geom_bodyid[geom]] + shift
        _origin(element, place, model.geom_quat[geom])
        return SubElement(element, "geometry")

    def _add_shape(self, link: Element, role: str, geom: int, margin: float) -> None:
        model, geometry = self._model, self._geometry(link, role, geom)
        kind, size = model.geom_type[geom], model.geom_size[geom]
        radius = spell([size[0] + margin])
        if kind == _GEOM.mjGEOM_SPHERE:
            SubElement(geometry, "sphere", radius=radius)
        elif kind == _GEOM.mjGEOM_CAPSULE:
            SubElement(geometry, "capsule", radius=radius, length=spell([2 * size[1]]))
        elif kind == _GEOM.mjGEOM_CYLINDER:
            SubElement(geometry, "cylinder", radius=radius, length=spell([2 * (size[1] + margin)]))
        elif kind == _GEOM.mjGEOM_BOX:
            SubElement(geometry, "box", size=spell(2 * (size + margin)))
        else:
            self._meshes[f"geom{geom}.obj"] = _as_obj(*surface(model, geom))
            SubElement(geometry, "mesh", filename=f"geom{geom}.obj")


def _as_obj(vertices: Array, faces: Any) -> str:
    lines = [f"v {spell(vertex)}\n" for vertex in vertices]
    return "".join(lines + [f"f {a} {b} {c}\n" for a, b, c in (faces + 1).tolist()])


def _inertial(mass: float, moments: Array) -> Element:
    inertial = Element("inertial")
    SubElement(inertial, "mass", value=spell([mass]))
    ixx, iyy, izz = spell(moments).split()
    SubElement(inertial, "inertia", ixx=ixx, iyy=iyy, izz=izz, ixy="0", ixz="0", iyz="0")
    return inertial


def _origin(element: Element, place: Array, turn: Array) -> None:
    with warnings.catch_warnings(action="ignore"):  # in gimbal lock, any of the answers will do
        angles = _rotation(turn).as_euler("xyz")
    SubElement(element, "origin", xyz=spell(place), rpy=spell(angles))


def _rotation(turn: Array) -> Rotation:
    return Rotation.from_quat(turn[[1, 2, 3, 0]])
