"""An arm's scene in PyBullet.

PyBullet makes a hull 1 mm too large all round, and rounds the edges of boxes and cylinders by as
much, which would guide a peg into its hole. A link's margin cannot be set. So lengths are
``ENLARGED`` and masses divided by its square, which leaves angles, inertias and torques alone.

It also multiplies the frictions of two bodies. So that each pair gets its own, what is fixed is
there once for each kind of moving body, and meets only that kind.
"""

from collections.abc import Sequence
from itertools import product
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.collision.shapes import FIXED, placement
from nextstate.robot.description import urdf
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.rotations import frame_of_pose, pose_of_frame
from nextstate.sim.pybullet.client import Client, pybullet
from nextstate.sim.shape_urdf import collision
from nextstate.sim.world import ContactLaw, Role, Solid, World

ENLARGED = 50.0
_ARM, _FREE, _FIRST_COPY, _MOST_COPIES = 1, 2, 4, 28  # bits of the collision filter
_AWAY = 100.0  # m
_OWN_DAMPING = 0.1  # of a rigid body, which PyBullet adds to that of a soft one


class Objects:
    """Loads the arm with its shapes, and all that is around it. Its own methods are in SI."""

    def __init__(self, client: Client, world: World, arm: str, gravity: Sequence[float]) -> None:
        """``arm`` is a URDF without collision shapes."""
        self._client, self._world = client, world
        # The body and link of each copy.
        self._colliders: dict[Solid, list[tuple[int, int]]] = {each: [] for each in world.solids}
        self._free = [each for each in world.objects if each.role is Role.FREE]
        self._frames = {each: _principal_frame(each) for each in world.objects + world.planes}
        self._poses = np.zeros((len(world.objects), 7))
        self.arm = self._load_arm(arm)
        # By link of the arm, the joint that carries it.
        self._carriers = {self._colliders[s][0][1]: world.bodies[s.name] for s in world.links}
        for solid in self._free:
            self._load_object(solid)
        self._load_fixed(self._set_moving_friction())
        for one, other in world.pairs():
            if world.are_apart(one, other):
                for (a, i), (b, j) in product(self._colliders[one], self._colliders[other]):
                    pybullet.setCollisionFilterPair(a, b, i, j, False, client.id)
        pybullet.setGravity(*(ENLARGED * np.array(gravity)), physicsClientId=client.id)
        pybullet.setPhysicsEngineParameter(
            collisionFilterMode=1,  # either one's mask will do
            deterministicOverlappingPairs=1,
            physicsClientId=client.id,
        )
        pybullet.resetDebugVisualizerCamera(2 * ENLARGED, 50, -35, [0, 0, 0], client.id)

    def read(self) -> Array:
        """Positions and quaternions (xyzw), shape (N, 7)."""
        poses = self._poses.copy()
        for pose, solid in zip(poses, self._world.objects, strict=True):
            if solid.role is Role.FREE:
                body = self._colliders[solid][0][0]
                position, turn = pybullet.getBasePositionAndOrientation(body, self._client.id)
                centre = frame_of_pose(np.concatenate([np.divide(position, ENLARGED), turn]))
                pose[:] = pose_of_frame(centre @ np.linalg.inv(self._frames[solid]))
        return poses

    def place(self, poses: Array) -> None:
        """The reverse. They are first taken away, so that no earlier contact is remembered."""
        away = np.outer(1 + np.arange(len(poses)), [0, 0, _AWAY, 0, 0, 0, 0])
        for places in (poses + away, poses):
            for solid, pose in zip(self._world.objects, places, strict=True):
                self._put(solid, frame_of_pose(pose))
            if places is not poses:
                pybullet.performCollisionDetection(self._client.id)
        self._poses = poses.copy()

    def velocities(self) -> list[tuple[Array, Array]]:
        """Those of the free objects, for ``set_velocities`` alone."""
        bodies = (self._colliders[solid][0][0] for solid in self._free)
        return [pybullet.getBaseVelocity(body, self._client.id) for body in bodies]

    def set_velocities(self, velocities: list[tuple[Array, Array]]) -> None:
        """The reverse."""
        for solid, velocity in zip(self._free, velocities, strict=True):
            pybullet.resetBaseVelocity(self._colliders[solid][0][0], *velocity, self._client.id)

    def contact_wrenches(self) -> dict[int, Array]:
        """During the last step and about the origin, by the joint whose body is touched."""
        wrenches: dict[int, Array] = {}
        # Asked for one body's contacts, PyBullet turns their normals round but not their friction.
        for point in pybullet.getContactPoints(physicsClientId=self._client.id):
            if point[9] and self.arm in point[1:3]:
                side = point[1:3].index(self.arm)
                force = np.dot([point[9], point[10], point[12]], [point[7], point[11], point[13]])
                (fx, fy, fz), (x, y, z) = ((1 - 2 * side) * force).tolist(), point[5 + side]
                torque = (y * fz - z * fy, z * fx - x * fz, x * fy - y * fx)
                wrench = np.array([ENLARGED * fx, ENLARGED * fy, ENLARGED * fz, *torque])
                if (joint := self._carriers[point[3 + side]]) != FIXED:
                    wrenches[joint] = wrench + wrenches.get(joint, 0.0)
        return wrenches

    def _load_arm(self, text: str) -> int:
        root, files = ElementTree.fromstring(text), dict[str, str]()
        links = urdf.by_name(root, "link")
        for solid in self._world.links:
            links[solid.name].extend([collision(shape, files) for shape in solid.shapes])
        body = self._load(root, files, fixed=True)
        _, indices = self._client.indices(body)
        for solid in self._world.links:
            self._colliders[solid].append((body, indices.get(solid.name, -1)))
        return body

    def _load_object(self, solid: Solid) -> int:
        root, files = Element("robot", name="object"), dict[str, str]()
        link, frame = SubElement(root, "link", name="object"), self._frames[solid]
        given, axes = solid.inertial or Inertial(0.0, np.zeros(3), np.eye(3)), frame[:3, :3]
        Inertial(given.mass, np.zeros(3), axes.T @ given.inertia @ axes).write(link)
        link.extend([collision(shape.seen_from(frame), files) for shape in solid.shapes])
        # With this flag, faces meet at all their corners at once.
        body = self._load(root, files, not given.mass, pybullet.URDF_INITIALIZE_SAT_FEATURES)
        self._colliders[solid].append((body, -1))
        if (law := ContactLaw.of(solid, solid)).hardness < np.inf:
            spring, damper = law.hardness / ENLARGED**2, law.damping / ENLARGED**2
            damper = max(damper - _OWN_DAMPING, 0.0)
            self._client.change(body, -1, contactStiffness=spring, contactDamping=damper)
        return body

    def _load(self, root: Element, files: dict[str, str], fixed: bool, flags: int = 0) -> int:
        """PyBullet's scaling covers the lengths alone."""
        for path, key in (("*/*/mass", "value"), ("joint[@type='prismatic']/dynamics", "damping")):
            for element in root.findall(path):
                element.set(key, urdf.spell([urdf.number(element, key) / ENLARGED**2]))
        ElementTree.indent(root)  # PyBullet breaks a line of over 8 kB, even within a word
        text = ElementTree.tostring(root, encoding="unicode")
        flags |= pybullet.URDF_USE_IMPLICIT_CYLINDER
        return self._client.load_text(text, files=files, fixed=fixed, flags=flags, scale=ENLARGED)

    def _set_moving_friction(self) -> dict[Solid, float]:
        """Exact between the arm and each free object. Between two of those it is a mean."""
        links = self._world.links
        wanted = {each: ContactLaw.of((links or (each,))[0], each).friction for each in self._free}
        arm = float(np.exp(np.log([*wanted.values()] or [1.0]).mean() / 2))
        factors = dict.fromkeys(links, arm) | {each: mu / arm for each, mu in wanted.items()}
        for solid, factor in factors.items():
            self._client.change(*self._colliders[solid][0], lateralFriction=factor)
        return factors

    def _load_fixed(self, factors: dict[Solid, float]) -> None:
        needs: dict[Solid, dict[Solid, float]] = {each: {} for each in factors}
        for pair in self._world.pairs():
            for moving, fixed in (pair, pair[::-1]):
                if fixed not in factors:
                    needs[moving][fixed] = ContactLaw.of(*pair).friction / factors[moving]
        copies: list[dict[Solid, float]] = []
        for solid, frictions in needs.items():
            if frictions not in copies and len(copies) < _MOST_COPIES:
                copies.append(frictions)
            copy = copies.index(frictions) if frictions in copies else len(copies) - 1
            group = _FREE if solid.role is Role.FREE else _ARM
            self._filter(*self._colliders[solid][0], group, _FREE | _FIRST_COPY << copy)
        for copy, frictions in enumerate(copies):
            for solid, friction in frictions.items():
                body = self._load_object(solid)
                self._client.change(body, -1, lateralFriction=friction)
                self._filter(body, -1, _FIRST_COPY << copy, 0)
        for plane in self._world.planes:
            self._put(plane, np.eye(4))

    def _filter(self, body: int, link: int, group: int, mask: int) -> None:
        pybullet.setCollisionFilterGroupMask(body, link, group, mask, self._client.id)

    def _put(self, solid: Solid, frame: Array) -> None:
        pose = pose_of_frame(frame @ self._frames[solid])
        position, turn = (ENLARGED * pose[:3]).tolist(), pose[3:].tolist()
        for body, _ in self._colliders[solid]:
            pybullet.resetBasePositionAndOrientation(body, position, turn, self._client.id)


def _principal_frame(solid: Solid) -> Array:
    """PyBullet places a body by its centre of mass and its principal axes."""
    if solid.inertial is None:
        return np.eye(4)
    axes = np.linalg.eigh(solid.inertial.inertia)[1]
    return placement(solid.inertial.centre, axes * np.sign(np.linalg.det(axes)))
