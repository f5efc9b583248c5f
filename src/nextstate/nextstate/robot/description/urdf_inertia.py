"""Making every link's inertia one that a real body could have."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.description import urdf
from nextstate.robot.description.urdf import MOVING, Notes, Tree

GUESSED_MASS = "Moving links without mass were guessed from their length"
_CELLS = {"ixx": (0, 0), "ixy": (0, 1), "ixz": (0, 2), "iyy": (1, 1), "iyz": (1, 2), "izz": (2, 2)}
_DENSITY = 1500.0  # kg/m^3, between a plastic shell and solid aluminium
_SLENDERNESS = 0.05  # a guessed link's radius, as a share of the length that it carries
_MIN_RADIUS = 0.015  # m
_POINT = 1e-4  # m; a smaller radius of gyration is a moment that was left out or rounded away
_SMALL = 5e-3  # m, the radius of gyration that such a moment gets, so that solvers can invert it
_MARGIN = 1e-6  # keeps rods and plates inside the triangle inequality, which engines test exactly


@dataclass(frozen=True)
class Inertial:
    """A link's mass (kg), and its centre (3,) and inertia about that (3, 3) in the link's frame."""

    mass: float
    centre: Array
    inertia: Array

    @classmethod
    def of(cls, link: Element) -> "Inertial":
        """Read a link. One without ``inertial`` has no mass."""
        element = link.find("inertial")
        if element is None:
            return cls(0.0, np.zeros(3), np.zeros((3, 3)))
        inertia = np.zeros((3, 3))
        for name, (row, column) in _CELLS.items():
            inertia[row, column] = inertia[column, row] = urdf.number(element.find("inertia"), name)
        centre, rotation = urdf.origin(element)
        mass = urdf.number(element.find("mass"), "value")
        return cls(mass, centre, rotation @ inertia @ rotation.T)

    def write(self, link: Element) -> None:
        """Replace a link's ``inertial``."""
        urdf.remove_all(link, "inertial")
        element = Element("inertial")
        link.insert(0, element)
        urdf.set_origin(element, self.centre, np.eye(3))
        SubElement(element, "mass", value=urdf.spell([self.mass]))
        cells = {name: urdf.spell([self.inertia[cell]]) for name, cell in _CELLS.items()}
        SubElement(element, "inertia", cells)

    def possible(self) -> "Inertial":
        """Itself, or with the principal moments raised until a body could have them."""
        moments, axes = np.linalg.eigh(self.inertia)
        absent = moments < self.mass * _POINT**2
        moments = np.where(absent, self.mass * _SMALL**2, moments)
        spread = moments.sum() / 2 - moments  # the mass's second moment along each axis
        least = _MARGIN * moments.sum()
        if spread.min() >= least / 4 and not absent.any():
            return self
        spread = np.maximum(spread, least)
        return Inertial(self.mass, self.centre, axes @ np.diag(spread.sum() - spread) @ axes.T)


def repair_inertias(tree: Tree, notes: Notes) -> None:
    """Correct impossible inertias, and guess those that moving bodies lack."""
    masses = {name: _repair_link(link, notes) for name, link in tree.links.items()}
    reach: dict[str, float] = {}  # m from each link to the farthest frame that it carries
    loaded: dict[str, bool] = {}  # whether a link, or any that it carries, has mass
    for name in reversed(tree.order):
        below = [(urdf.end(joint, "child"), _offset(joint)) for joint in tree.below[name]]
        reach[name] = max((reach[link] + _length(step) for link, step in below), default=0.0)
        loaded[name] = masses[name] > 0 or any(loaded[link] for link, _ in below)
    for first, joint in tree.above.items():
        body = tree.subtree(first, rigid=True) if joint.get("type") in MOVING else []
        if not body or any(masses[name] > 0 for name in body):
            continue
        # A bare link between two joints is how URDF spells a joint with two axes.
        forgotten = [name for name in body if _lacks_only_inertial(tree.links[name])]
        for name in forgotten or ([] if loaded[first] else [first]):
            _guess(tree.below[name], reach[name]).write(tree.links[name])
            notes.add(GUESSED_MASS, name)


def _repair_link(link: Element, notes: Notes) -> float:
    if link.find("inertial") is None:
        return 0.0
    given = Inertial.of(link)
    if given.mass <= 0:
        if given.mass < 0:
            notes.add("Negative masses count as missing", link.attrib["name"])
        Inertial(0.0, given.centre, np.zeros((3, 3))).write(link)
        return 0.0
    repaired = given.possible()
    repaired.write(link)
    if np.abs(repaired.inertia - given.inertia).max() > 1e-3 * np.abs(given.inertia).max():
        notes.add("Zero or impossible inertias were raised to possible ones", link.attrib["name"])
    return given.mass


def _lacks_only_inertial(link: Element) -> bool:
    return link.find("inertial") is None and link.find("*/geometry") is not None


def _offset(joint: Element) -> Array:
    return urdf.numbers(joint.find("origin"), "xyz", (0, 0, 0))


def _length(vector: Array) -> float:
    return float(np.linalg.norm(vector))


def _guess(joints_below: list[Element], reach: float) -> Inertial:
    """A solid cylinder from the link's own joint to the farthest joint on it."""
    span = max((_offset(joint) for joint in joints_below), key=_length, default=np.zeros(3))
    radius = max(_SLENDERNESS * reach, _MIN_RADIUS)
    length = max(_length(span), 2 * radius)
    mass = _DENSITY * np.pi * radius**2 * length
    along = np.outer(span, span) / _length(span) ** 2 if _length(span) > 1e-9 else np.eye(3) / 3
    across = mass * (3 * radius**2 + length**2) / 12
    return Inertial(mass, span / 2, across * (np.eye(3) - along) + mass * radius**2 / 2 * along)
