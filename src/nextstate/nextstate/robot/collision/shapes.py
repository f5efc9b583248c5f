"""A description's collision shapes as convex solids, with capsules in place of missing ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from transforms3d.euler import euler2mat

from nextstate.core.arrays import Array
from nextstate.robot.description import urdf
from nextstate.robot.description.bodies import TOOL
from nextstate.robot.description.meshes import coal, read_hull, triangulate
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.robot import Robot

__all__ = ["FIXED", "WEIGHTLESS", "Shape", "Skeleton", "coal", "placement", "transform"]

FIXED = -1  # the body of all that no joint moves
_THICKNESS = 0.05  # of the robot's length, the least radius of a stand-in
WEIGHTLESS = 1e-4  # kg; a lighter link with no shape only names a frame
_SLIGHT = 0.01  # of the moving mass; a lighter fitting is taken to lie within its body's shapes
_Transform = getattr(coal, "Transform3s", None) or coal.Transform3f


@dataclass(frozen=True)
class Shape:
    """A convex solid on one of the robot's bodies."""

    name: str  # of its link or object
    body: int  # the index of the joint that carries it, or FIXED
    solid: Any  # coal's
    frame: Array  # (4, 4), in its body's frame
    points: Array  # (N, 3), in its body's frame; their hull holds it
    is_guess: bool = False

    @classmethod
    def box(cls, name: str, body: int, size: Array, frame: Array) -> "Shape":
        """``size`` is the whole length of each side."""
        return cls(name, body, coal.Box(*map(float, size)), frame, _moved(frame, _corners(size)))

    @classmethod
    def read(cls, name: str, body: int, link: Array, collision: Element) -> "Shape | None":
        """From the URDF of a link with the frame ``link``. None for an unreadable mesh."""
        given, frame = collision.findall("geometry/*")[0], link @ placement(*urdf.origin(collision))
        if given.tag == "box":
            return cls.box(name, body, urdf.numbers(given, "size", (0, 0, 0)), frame)
        if given.tag == "mesh":
            file, scale = given.attrib["filename"], urdf.numbers(given, "scale", (1, 1, 1))
            hull = read_hull(file, tuple(scale))
            return hull and cls(name, body, hull[0], frame, _moved(frame, hull[1]))
        radius, length = urdf.number(given, "radius"), urdf.number(given, "length")
        if given.tag == "sphere":
            solid, length = coal.Sphere(radius), 2 * radius
        elif given.get(urdf.CAPSULE):
            solid, length = coal.Capsule(radius, length), length + 2 * radius
        else:
            solid = coal.Cylinder(radius, length)
        size = np.array([2 * radius, 2 * radius, length])
        return cls(name, body, solid, frame, _moved(frame, _corners(size)))

    @property
    def primitive(self) -> tuple[str, Array]:
        """Its kind as URDF names it, and its lengths, without a capsule's round ends."""
        solid = self.solid
        if isinstance(solid, coal.Box):
            return "box", 2 * np.array(solid.halfSide)
        if isinstance(solid, coal.Sphere):
            return "sphere", np.full(3, 2 * solid.radius)
        if isinstance(solid, coal.Capsule | coal.Cylinder):
            kind = "capsule" if isinstance(solid, coal.Capsule) else "cylinder"
            return kind, 2 * np.array([solid.radius, solid.radius, solid.halfLength])
        return "mesh", np.ptp(self.hull[0], axis=0)

    @cached_property
    def hull(self) -> tuple[Array, Any]:
        """A mesh's or a box's corners in its own frame, shape (N, 3), and its triangles."""
        return triangulate(np.array(self._own_points))

    @property
    def _own_points(self) -> Array:
        if isinstance(self.solid, coal.Box):
            return _corners(self.primitive[1])
        return np.asarray(self.solid.points())

    def moved(self, frame: Array) -> "Shape":
        """Carried along by a frame."""
        return replace(self, frame=frame @ self.frame, points=_moved(frame, self.points))

    def seen_from(self, frame: Array) -> "Shape":
        """The reverse of ``moved``."""
        return self.moved(np.asarray(np.linalg.inv(frame), dtype=float))

    def distance(self, other: "Shape") -> float:
        """To one that is in the same frame, in m. It is negative in an overlap."""
        ends = (self.solid, transform(self.frame), other.solid, transform(other.frame))
        return float(coal.distance(*ends, coal.DistanceRequest(), coal.DistanceResult()))


def transform(frame: Array) -> object:
    """A frame as Coal takes it."""
    return _Transform(frame[:3, :3], frame[:3, 3])


def placement(position: Array, rotation: Array) -> Array:
    """A frame, shape (4, 4)."""
    frame = np.eye(4)
    frame[:3, :3], frame[:3, 3] = rotation, position
    return frame


class Skeleton:
    """The robot's links, each with its body, its frame in that body's, and its shapes."""

    def __init__(self, robot: Robot) -> None:
        text = robot.description.simulation_urdf(robot.joints, collisions=True)
        self.tree = tree = urdf.Tree(ElementTree.fromstring(text))
        self.bodies, self.frames = {tree.root: FIXED}, {tree.root: np.eye(4)}
        # By body: the body above, and its own frame in that one's with the joint at zero.
        self.parents: dict[int, tuple[int, Array]] = {}
        for link in tree.order[1:]:
            joint = tree.above[link]
            parent, name = urdf.end(joint, "parent"), joint.attrib["name"]
            body, frame = self.bodies[parent], self.frames[parent] @ placement(*urdf.origin(joint))
            if joint.get("type") != "fixed":
                self.parents[robot.joints.index(name)] = body, frame
                body, frame = robot.joints.index(name), np.eye(4)
            self.bodies[link], self.frames[link] = body, frame
        self.inertials = {name: Inertial.of(link) for name, link in tree.links.items()}
        self.length = max(self._length(tree.root), 0.1)  # m
        mass = sum(self.inertials[link].mass for link in tree.order if self.bodies[link] != FIXED)
        described = urdf.by_name(ElementTree.fromstring(robot.description.urdf), "link")
        self.shapes: list[Shape] = []
        for name, element in tree.links.items() if robot.collides else ():
            place = name, self.bodies[name], self.frames[name]
            found = [Shape.read(*place, each) for each in element.findall("collision")]
            shapes = [shape for shape in found if shape]
            stated = len(described.get(name, element).findall("collision"))
            if len(shapes) < max(stated, self._needs_shape(name, mass)):
                shapes += self._stand_ins(name)
            self.shapes += shapes

    def joints_above(self, body: int) -> list[int]:
        """Those that move a body, from its own to the first."""
        return [] if body == FIXED else [body, *self.joints_above(self.parents[body][0])]

    def _needs_shape(self, link: str, moving_mass: float) -> bool:
        """A light link counts too where it is the bulk of its body, as a finger is."""
        mass, body = self.inertials[link].mass, self.bodies[link]
        whole = sum(each.mass for name, each in self.inertials.items() if self.bodies[name] == body)
        return mass > WEIGHTLESS and (mass > _SLIGHT * moving_mass or mass > whole / 2)

    def _length(self, link: str) -> float:
        """From a link's origin, along the joints, to the farthest centre of mass."""
        onward = (
            np.linalg.norm(urdf.origin(joint)[0]) + self._length(urdf.end(joint, "child"))
            for joint in self.tree.below[link]
        )
        return float(max([np.linalg.norm(self.inertials[link].centre), *onward]))

    def _stand_ins(self, link: str) -> list[Shape]:
        """Capsules from a link's origin to the next joints, or else past its centre of mass."""
        inertial, least = self.inertials[link], _THICKNESS * self.length
        solid = np.sqrt(2 * max(np.linalg.eigvalsh(inertial.inertia)[0], 0) / inertial.mass)
        radius = float(np.clip(solid, least, 2 * least))
        onward = [joint for joint in self.tree.below[link] if urdf.end(joint, "child") != TOOL]
        ends = [urdf.origin(joint)[0] for joint in onward]
        reaches = any(np.linalg.norm(end) > np.linalg.norm(inertial.centre) for end in ends)
        ends = [end for end in ends if end.any()] + [inertial.centre * (1 if reaches else 2)]
        return [self._capsule(link, end, radius) for end in ends]

    def _capsule(self, link: str, end: Array, radius: float) -> Shape:
        turn = euler2mat(0.0, np.arctan2(np.hypot(*end[:2]), end[2]), np.arctan2(end[1], end[0]))
        frame, length = self.frames[link] @ placement(end / 2, turn), float(np.linalg.norm(end))
        points = _moved(frame, _corners(2 * radius + np.array([0, 0, length])))
        solid = coal.Capsule(radius, max(length, 1e-6))
        return Shape(link, self.bodies[link], solid, frame, points, is_guess=True)


def _corners(size: Array) -> Array:
    return np.asarray((np.array(list(np.ndindex(2, 2, 2))) - 0.5) * size)


def _moved(frame: Array, points: Array) -> Array:
    return np.asarray(points @ frame[:3, :3].T + frame[:3, 3])
