"""From changes of rigid bodies to the inertia of the links that they are made of."""

from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
from scipy.linalg import eigh

from nextstate.core.arrays import Array
from nextstate.robot.description import urdf
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.robot import Robot
from nextstate.sysid.offline import inertias

_SAME = 1e-6  # of a body's own inertia
_LEAST = 0.02  # of its described mass, that a body keeps


@dataclass(frozen=True)
class BodyChange:
    """Differences from the description, and their standard deviations, each of shape (10,)."""

    difference: Array
    deviation: Array


@dataclass(frozen=True)
class Link:
    """A link as identified. Deviations are those of its whole body, and zero if not fitted."""

    inertial: Inertial  # in the frame of the URDF's link
    is_changed: bool
    mass_deviation: float = 0.0  # kg
    centre_deviation: float = 0.0  # m


class Links:
    """The description's links, by the rigid bodies that they form."""

    def __init__(self, robot: Robot) -> None:
        self._tree = urdf.Tree(
            ElementTree.fromstring(robot.description.simulation_urdf(robot.joints))
        )
        self.described = {name: Inertial.of(link) for name, link in self._tree.links.items()}
        self.firsts = [urdf.end(self._tree.joints[joint], "child") for joint in robot.joints]
        self.impossible: list[str] = []  # links whose fitted inertia had to be corrected

    def changed(self, bodies: dict[str, BodyChange]) -> dict[str, Link]:
        """Each body's heaviest link, which takes the change, and others only where it cannot."""
        links = {}
        for first, change in bodies.items():
            frames = self._frames(first)
            parts = {
                name: frame @ _pseudo_inertia(self.described[name]) @ frame.T
                for name, frame in frames.items()
            }
            main = max(parts, key=lambda name: parts[name][3, 3])
            changed = self._share_out(parts, main, inertias.pseudo_inertia(change.difference))
            for name, part in ({main: parts[main]} | changed).items():
                body = inertias.moved(
                    inertias.from_pseudo_inertia(part),
                    np.asarray(np.linalg.inv(frames[name]), float),
                )
                deviation = change.deviation * (name == main)
                centre = float(deviation[1:4].max() / body[0])
                found = inertias.to_inertial(body)
                links[name] = Link(found, name in changed, float(deviation[0]), centre)
        return links

    def _frames(self, first: str) -> dict[str, Array]:
        """Of the links that are fixed to one, in its frame, each of shape (4, 4)."""
        frames, waiting = {first: np.eye(4)}, [first]
        for parent in waiting:
            for joint in self._tree.below[parent]:
                if joint.get("type") == "fixed":
                    step, child = np.eye(4), urdf.end(joint, "child")
                    step[:3, 3], step[:3, :3] = urdf.origin(joint)
                    frames[child] = frames[parent] @ step
                    waiting.append(child)
        return frames

    def _share_out(self, parts: dict[str, Array], main: str, change: Array) -> dict[str, Array]:
        """The parts that change. All are pseudo-inertias, which are possible if positive."""
        whole = np.sum(list(parts.values()), axis=0)
        whole += 1e-12 * np.trace(whole) * np.eye(4)
        if np.abs(eigh(change, whole, eigvals_only=True)).max() < _SAME:
            return {}
        if np.linalg.eigvalsh(parts[main] + change)[0] > 0:
            return {main: parts[main] + change}
        new = whole + change
        if np.linalg.eigvalsh(new)[0] <= 0:
            self.impossible.append(main)
            new = _nearest_possible(new, _LEAST * whole[3, 3])
        ratios, axes = eigh(new, whole)
        stretch = whole @ axes * np.sqrt(np.maximum(ratios, 0.0)) @ axes.T  # of every part alike
        return {name: stretch @ part @ stretch.T for name, part in parts.items()}


def _nearest_possible(body: Array, least_mass: float) -> Array:
    """A regression may leave the possible. Weight and first moment stay, as they are best known."""
    parameters = inertias.from_pseudo_inertia(body)
    parameters[0] = max(parameters[0], least_mass)
    return _pseudo_inertia(inertias.to_inertial(parameters).possible())


def _pseudo_inertia(inertial: Inertial) -> Array:
    return inertias.pseudo_inertia(inertias.from_inertial(inertial))
