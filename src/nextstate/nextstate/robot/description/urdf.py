"""Reading and writing the parts of a URDF tree."""

import re
from collections.abc import Collection, Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from transforms3d.axangles import axangle2mat
from transforms3d.euler import euler2mat, mat2euler

from nextstate.core.arrays import Array

MOVING = ("revolute", "continuous", "prismatic")
UNLIMITED = 1e9  # stands for "no limit" where URDF needs a number
CAPSULE = "capsule"  # our attribute of a cylinder whose ends are round, which URDF cannot say
MAX_LINKS = 1000
_MAX_MAGNITUDE = 1e12  # squares and products of these stay far from overflow


class UrdfError(Exception):
    """A fault that no assumption can repair. The loader adds the file and the line."""

    def __init__(self, element: Element, message: str) -> None:
        super().__init__(message)
        self.element = element


class Tree:
    """Links and joints by name, checked to form one tree."""

    def __init__(self, robot: Element) -> None:
        self.links = by_name(robot, "link")
        self.joints = by_name(robot, "joint")
        self.above: dict[str, Element] = {}  # for each link but the root, the joint that holds it
        self.below: dict[str, list[Element]] = {name: [] for name in self.links}
        for joint in self.joints.values():
            self._connect(joint)
        roots = [name for name in self.links if name not in self.above]
        if len(roots) != 1:
            found = f"{len(roots)} root links ({listing(roots)})" if roots else "no root link"
            raise UrdfError(robot, f"{found}. Accepted: links that joints connect into one tree")
        self.root = roots[0]
        self.order = self.subtree(self.root)
        if loop := sorted(set(self.links) - set(self.order)):
            raise UrdfError(robot, f"the links {listing(loop)} form a loop. Accepted: a tree")

    def subtree(self, link: str, rigid: bool = False) -> list[str]:
        """A link and those that it carries, parents first; ``rigid`` stops at moving joints."""
        found = [link]
        for name in found:
            joints = self.below[name]
            found += [end(j, "child") for j in joints if not (rigid and j.get("type") in MOVING)]
        return found

    def _connect(self, joint: Element) -> None:
        for side in ("parent", "child"):
            if end(joint, side) not in self.links:
                raise UrdfError(
                    joint,
                    f"{side} link '{end(joint, side)}' is not defined. "
                    f"Accepted: {listing(self.links)}",
                )
        held = end(joint, "child")
        if held in self.above:
            other = self.above[held].get("name")
            raise UrdfError(joint, f"'{held}' is the child of '{other}' too. Accepted: a tree")
        self.above[held] = joint
        self.below[end(joint, "parent")].append(joint)


def by_name(robot: Element, tag: str) -> dict[str, Element]:
    """The links or the joints."""
    found: dict[str, Element] = {}
    for element in robot.findall(tag):
        name = element.get("name")
        if not name or name in found:
            raise UrdfError(element, f"every {tag} needs a name of its own")
        found[name] = element
        if len(found) > MAX_LINKS:
            raise UrdfError(robot, f"too many {tag}s. Accepted: up to {MAX_LINKS}")
    return found


def end(joint: Element, side: str) -> str:
    """The name of a joint's ``parent`` or ``child`` link."""
    element = joint.find(side)
    if element is None or not element.get("link"):
        raise UrdfError(joint, f'has no {side}. Accepted: <{side} link="NAME"/>')
    return element.attrib["link"]


def child(parent: Element, tag: str) -> Element:
    """The first child with a tag, added if there is none."""
    found = parent.find(tag)
    return SubElement(parent, tag) if found is None else found


def remove_all(parent: Element, *tags: str) -> None:
    """Remove the children with these tags."""
    parent[:] = [element for element in parent if element.tag not in tags]


def numbers(element: Element | None, attribute: str, default: Sequence[float]) -> Array:
    """An attribute's numbers, as many as ``default`` has. Infinite limits become finite."""
    text = "" if element is None else element.get(attribute, "").strip()
    if element is None or not text:
        return np.array(default, dtype=float)
    try:
        values = np.array([float(word) for word in re.split(r",?\s+", text)])
    except ValueError:
        values = np.array([])
    if element.tag in ("limit", "safety_controller"):
        values = np.clip(values, -UNLIMITED, UNLIMITED)
    if len(values) != len(default) or not np.all(np.abs(values) < _MAX_MAGNITUDE):
        wanted = "a finite number" if len(default) == 1 else f"{len(default)} finite numbers"
        raise UrdfError(
            element, f"{element.tag} {attribute} is '{text[:80]}'. Accepted: {wanted}, such as 0.5"
        )
    return values


def number(element: Element | None, attribute: str, default: float = 0.0) -> float:
    """An attribute that holds one number."""
    return float(numbers(element, attribute, [default])[0])


def spell(values: Iterable[float]) -> str:
    """Numbers as an attribute, without loss."""
    return " ".join(repr(float(value) + 0.0) for value in values)


def origin(parent: Element) -> tuple[Array, Array]:
    """The position (3,) and rotation (3, 3) in an element's ``origin``."""
    element = parent.find("origin")
    return numbers(element, "xyz", (0, 0, 0)), euler2mat(*numbers(element, "rpy", (0, 0, 0)))


def set_origin(parent: Element, position: Array, rotation: Array) -> None:
    """Write an element's ``origin``."""
    child(parent, "origin").attrib = {"xyz": spell(position), "rpy": spell(_angles(rotation))}


def move_origin(joint: Element, amount: float) -> None:
    """Shift a joint's zero to where it stands at ``amount`` (rad or m)."""
    position, rotation = origin(joint)
    axis = numbers(joint.find("axis"), "xyz", (1, 0, 0))
    if joint.get("type") == "prismatic":
        set_origin(joint, position + rotation @ axis * amount, rotation)
    else:
        set_origin(joint, position, rotation @ axangle2mat(axis, amount))


def _angles(rotation: Array) -> tuple[float, float, float]:
    # At a pitch of 90 degrees, rounding noise would otherwise decide the roll and the yaw.
    roll, pitch, yaw = mat2euler(np.where(np.abs(rotation) < 1e-8, 0.0, rotation))
    return roll, pitch, yaw


def unused(name: str, taken: Collection[str]) -> str:
    """The name, lengthened until it is none of ``taken``."""
    while name in taken:
        name += "_"
    return name


def listing(names: Iterable[str], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


class Notes:
    """What was assumed, one line for each kind with the names that it applies to."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = {}

    def add(self, assumption: str, *names: str) -> None:
        """Record an assumption."""
        self._names.setdefault(assumption, {}).update(dict.fromkeys(names))

    def lines(self) -> tuple[str, ...]:
        """One sentence for each kind."""
        return tuple(
            f"{text}: {listing(names)}." if names else f"{text}."
            for text, names in self._names.items()
        )
