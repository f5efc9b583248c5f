"""An arm's scene as every engine simulates it: what is solid, what meets what, and how."""

from dataclasses import dataclass, replace
from enum import Enum
from functools import lru_cache
from itertools import combinations

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.collision.obstacles import object_shapes, planes
from nextstate.robot.collision.shapes import FIXED, Shape, Skeleton
from nextstate.robot.description.bodies import frame_of, mass_properties
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.robot import Robot
from nextstate.robot.spec.scene_file import FRICTION, MOST_FRICTION
from nextstate.sim.engine import ObjectChange

_FLUSH = 1e-3  # m
_SLIPPERY = 1e-4  # engines divide by the friction
_DAMPING_TIME = 0.01  # s; a soft object's damping is its hardness times this


class Role(Enum):
    """What a solid is."""

    BASE = "base"  # a link that no joint moves
    LINK = "link"
    FREE = "free"
    FIXED = "fixed"
    PLANE = "plane"


@dataclass(frozen=True, eq=False)
class Solid:
    """A link, an object or a plane. Its shapes are in its own frame, and a plane's in the room."""

    name: str
    role: Role
    shapes: tuple[Shape, ...]
    friction: float
    inertial: Inertial | None = None  # a free object's
    friction_scale: float = 1.0  # of all its contacts
    hardness: float = np.inf  # N/m at each point of contact


@dataclass(frozen=True)
class ContactLaw:
    """Between two solids."""

    friction: float
    hardness: float  # N/m

    @classmethod
    def of(cls, one: Solid, other: Solid) -> "ContactLaw":
        """The lesser friction counts, and the lesser hardness."""
        friction = min(one.friction, other.friction) * one.friction_scale * other.friction_scale
        return cls(max(friction, _SLIPPERY), min(one.hardness, other.hardness))

    @property
    def damping(self) -> float:
        """Of a soft contact, in N s/m."""
        return _DAMPING_TIME * self.hardness


@dataclass(frozen=True)
class World:
    """The arm meets the objects, and free objects meet everything."""

    links: tuple[Solid, ...]
    objects: tuple[Solid, ...]  # in the scene's order
    planes: tuple[Solid, ...]
    apart: frozenset[frozenset[str]]  # pairs of names that pass through each other all the same
    bodies: dict[str, int]  # by link, the index of the joint that carries it

    @classmethod
    def of(cls, robot: Robot, changes: tuple[ObjectChange, ...] = ()) -> "World":
        """The robot's scene, with changes to its objects."""
        world = _described(robot)
        objects = {each.name: each for each in world.objects}
        for change in changes:
            old = objects[change.name]
            inertial, scale = old.inertial, change.mass
            objects[old.name] = replace(
                old,
                inertial=inertial
                and Inertial(scale * inertial.mass, inertial.centre, scale * inertial.inertia),
                friction_scale=old.friction_scale * change.friction,
                hardness=min(old.hardness, change.hardness or np.inf),
            )
        return replace(world, objects=tuple(objects.values()))

    @property
    def solids(self) -> tuple[Solid, ...]:
        """All of them."""
        return self.links + self.objects + self.planes

    def pairs(self) -> list[tuple[Solid, Solid]]:
        """Those whose roles let them meet, whether or not they are ``apart``."""
        return [
            (one, other)
            for one, other in combinations(self.solids, 2)
            if Role.FREE in (one.role, other.role)
            or (one.role, other.role) == (Role.LINK, Role.FIXED)
        ]

    def are_apart(self, one: Solid, other: Solid) -> bool:
        """Whether a pair passes through each other."""
        return frozenset((one.name, other.name)) in self.apart


@lru_cache(maxsize=8)
def _described(robot: Robot) -> World:
    scene, skeleton = robot.surroundings, Skeleton(robot)
    friction = scene.tool.friction if scene.tool else FRICTION
    own = [shape for shape in skeleton.shapes if not shape.is_guess]
    links = [
        Solid(
            link,
            Role.BASE if skeleton.bodies[link] == FIXED else Role.LINK,
            tuple(s.seen_from(skeleton.frames[link]) for s in own if s.name == link),
            friction,
        )
        for link in dict.fromkeys(shape.name for shape in own)
    ]
    objects = [
        Solid(
            each.name,
            Role.FREE if each.mass else Role.FIXED,
            tuple(object_shapes(robot, each)),
            each.friction,
            mass_properties(each, robot.scene_folder) if each.mass else None,
        )
        for each in scene.objects
    ]
    fixed = [
        shape.moved(frame_of(each))
        for each, solid in zip(scene.objects, objects, strict=True)
        for shape in solid.shapes
        if solid.role is Role.FIXED
    ]
    slabs = [
        Solid(slab.name, Role.PLANE, (_below_tables(slab, fixed),), MOST_FRICTION)
        for slab in planes(robot, skeleton, scene)
    ]
    apart = {frozenset(pair) for pair in scene.ignore} | _sunk_at_home(robot, own, fixed)
    return World(tuple(links), tuple(objects), tuple(slabs), frozenset(apart), skeleton.bodies)


def _below_tables(slab: Shape, fixed: list[Shape]) -> Shape:
    """A plane makes way for a table whose top lies in it, so that the table's friction counts."""
    normal: Array = slab.frame[:3, 2]
    top = (slab.points @ normal).max()
    if all(abs((shape.points @ normal).max() - top) > _FLUSH for shape in fixed):
        return slab
    lowered = np.eye(4)
    lowered[:3, 3] = -2 * _FLUSH * normal
    return slab.moved(lowered)


def _sunk_at_home(robot: Robot, own: list[Shape], fixed: list[Shape]) -> set[frozenset[str]]:
    """A first link may be drawn into the table under it. Solid, they would be thrown apart."""
    frames = robot.dynamics.joint_frames(robot.home)
    touched = {each.name for each in robot.surroundings.objects if each.is_touched}
    return {
        frozenset((link.name, other.name))
        for link in (shape.moved(frames[shape.body]) for shape in own if shape.body != FIXED)
        for other in fixed
        if not (link.body == robot.tool_frame[0] and other.name in touched)
        and link.distance(other) < _FLUSH
    }
