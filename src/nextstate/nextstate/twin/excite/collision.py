"""Distances between a robot's own links, by PyBullet, which takes a mesh as its convex hull."""

import tempfile
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from nextstate.arrays import Array
from nextstate.engines.pybullet_client import silenced
from nextstate.robot import urdf
from nextstate.robot.robot import Robot
from nextstate.robot.urdf_inertia import Inertial

with silenced():
    import pybullet

_CLEARANCE, _THICKNESS = 0.02, 0.05  # of the robot's length: between links, and a stand-in's radius
_WEIGHTLESS = 1e-4  # kg; a lighter link without a shape only names a frame


class SelfCollision:
    """Checks every pair of links but those on one body, or on the two sides of one joint."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        root = ElementTree.fromstring(robot.description.simulation_urdf(robot.joints, False, True))
        self._tree = urdf.Tree(root)
        length = max(self._length(self._tree.root), 0.1)
        self._radius = _THICKNESS * length
        self.clearance = _CLEARANCE * length  # m
        self.stand_ins: list[str] = []  # links whose shape had to be guessed
        self.unchecked: list[tuple[str, str]] = []  # pairs that overlap at home already
        with silenced():
            self._client = pybullet.connect(pybullet.DIRECT)
        self._add_stand_ins(self._incomplete_links())
        try:
            self._load(root)
        except pybullet.error:  # a mesh that it cannot read
            self._add_stand_ins(self._drop_meshes())
            self._load(root)
        self._pairs = self._choose_pairs()

    def intrusion(self, position: Array) -> tuple[float, tuple[str, str]]:
        """The worst pair, and by what share of its least distance it is too near.

        That is below zero while all is well, and no less than -1.
        """
        self._place(position)
        worst = -1.0, ("", "")
        for pair, least in self._pairs.items():
            distance = self._distance(pair, 2 * least)
            worst = max(worst, ((least - distance) / least, pair))
        return worst

    def close(self) -> None:
        """Release PyBullet."""
        with silenced():
            pybullet.disconnect(self._client)

    def _length(self, link: str) -> float:
        """From a link's origin, along the joints, to the farthest centre of mass."""
        onward = (
            np.linalg.norm(_offset(joint)) + self._length(urdf.end(joint, "child"))
            for joint in self._tree.below[link]
        )
        return float(max([np.linalg.norm(Inertial.of(self._tree.links[link]).centre), *onward]))

    def _incomplete_links(self) -> list[str]:
        described = urdf.by_name(ElementTree.fromstring(self._robot.description.urdf), "link")
        return [
            name
            for name, link in self._tree.links.items()
            if len(link.findall("collision"))
            < max(
                len(described.get(name, link).findall("collision")),
                Inertial.of(link).mass > _WEIGHTLESS,
            )
        ]

    def _drop_meshes(self) -> list[str]:
        found = []
        for name, link in self._tree.links.items():
            for shape in link.findall("collision/geometry/mesh/../.."):
                link.remove(shape)
                found.append(name)
        return found

    def _add_stand_ins(self, names: list[str]) -> None:
        """Capsules from a link's origin to the next joints, or else past its centre of mass."""
        for name in dict.fromkeys(name for name in names if name not in self.stand_ins):
            link = self._tree.links[name]
            inertial = Inertial.of(link)
            solid = np.sqrt(2 * max(np.linalg.eigvalsh(inertial.inertia)[0], 0) / inertial.mass)
            radius = float(np.clip(solid, self._radius, 2 * self._radius))
            ends = [_offset(joint) for joint in self._tree.below[name]]
            reaches = any(np.linalg.norm(end) > np.linalg.norm(inertial.centre) for end in ends)
            for end in [*ends, inertial.centre * (1 if reaches else 2)]:
                _add_capsule(link, end, radius)
            self.stand_ins.append(name)

    def _load(self, root: Element) -> None:
        with tempfile.TemporaryDirectory() as folder, silenced():
            path = Path(folder) / "robot.urdf"
            path.write_text(ElementTree.tostring(root, encoding="unicode"), encoding="utf-8")
            self._body = pybullet.loadURDF(
                str(path), useFixedBase=True, physicsClientId=self._client
            )
        count = pybullet.getNumJoints(self._body, self._client)
        joints = [pybullet.getJointInfo(self._body, i, self._client) for i in range(count)]
        self._index = {self._tree.root: -1} | {joint[12].decode(): joint[0] for joint in joints}
        by_name = {joint[1].decode(): joint[0] for joint in joints}
        self._joints = [by_name[name] for name in self._robot.joints]

    def _choose_pairs(self) -> dict[tuple[str, str], float]:
        """The least distance of each pair: the clearance, or half of what it has at home."""
        self._place(self._robot.home)
        solid = [name for name, link in self._tree.links.items() if link.findall("collision")]
        pairs = {}
        for pair in combinations(solid, 2):
            if len(self._joints_above(pair[0]) ^ self._joints_above(pair[1])) < 2:
                continue
            if (at_home := self._distance(pair, 2 * self.clearance)) > 0:
                pairs[pair] = at_home / 2
            else:
                self.unchecked.append(pair)
        return pairs

    def _joints_above(self, link: str) -> set[str]:
        if link == self._tree.root:
            return set()
        joint = self._tree.above[link]
        moving = {joint.attrib["name"]} if joint.get("type") != "fixed" else set()
        return moving | self._joints_above(urdf.end(joint, "parent"))

    def _place(self, position: Array) -> None:
        pybullet.resetJointStatesMultiDof(
            self._body, self._joints, position[:, None].tolist(), physicsClientId=self._client
        )

    def _distance(self, pair: tuple[str, str], most: float) -> float:
        links = (self._index[name] for name in pair)
        points = pybullet.getClosestPoints(
            self._body, self._body, most, *links, physicsClientId=self._client
        )
        return float(min([most, *(point[8] for point in points)]))


def _offset(joint: Element) -> Array:
    return np.array(urdf.numbers(joint.find("origin"), "xyz", (0, 0, 0)), dtype=float)


def _add_capsule(link: Element, end: Array, radius: float) -> None:
    shape = SubElement(link, "collision")
    angles = 0.0, np.arctan2(np.hypot(*end[:2]), end[2]), np.arctan2(end[1], end[0])
    SubElement(shape, "origin", xyz=urdf.spell(end / 2), rpy=urdf.spell(angles))
    size = {"radius": str(radius), "length": str(max(float(np.linalg.norm(end)), 1e-6))}
    SubElement(SubElement(shape, "geometry"), "capsule", size)
