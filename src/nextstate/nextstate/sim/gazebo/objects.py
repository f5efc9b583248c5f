"""An arm and its scene's objects as the files from which Gazebo builds them."""

from collections import defaultdict
from collections.abc import Iterable
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.collision.shapes import Shape
from nextstate.robot.description import urdf
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.robot import Robot
from nextstate.sim.gazebo.fixed_base import prepare_arm
from nextstate.sim.gazebo.server import FOLDER
from nextstate.sim.shape_urdf import collision
from nextstate.sim.world import ContactLaw, Role, Solid, World

LINK = "body"  # an object's only one
_AMONG_OBJECTS, _MASK_BITS = 1, 16  # shapes collide if their masks share a bit
_ANY_MASS = Inertial(1.0, np.zeros(3), np.eye(3))  # a link without one is dropped

_INCLUDE = """<include><uri>{folder}/{name}.urdf</uri><name>{name}</name><static>{static}</static>
<pose rotation_format="quat_xyzw">{pose}</pose></include>"""
_SURFACE = """<gazebo><mu1>{friction}</mu1><mu2>{friction}</mu2><collision><surface>
<contact><collide_bitmask>{mask}</collide_bitmask></contact></surface></collision></gazebo>"""


def model_name(index: int) -> str:
    """That of the scene's object."""
    return f"object{index}"


def world_files(
    robot: Robot, world: World, arm: Element, poses: Array
) -> tuple[str, dict[str, str]]:
    """The world's models as SDF, and the texts of the files that they name."""
    files: dict[str, str] = {}
    masks, frictions = _masks(world), _frictions(world)
    tree = urdf.Tree(arm)
    carriers = [urdf.end(tree.joints[name], "child") for name in robot.joints] + [tree.root]
    frames = robot.dynamics.fixed_links()
    frames |= {link: frame for link, (_, frame) in robot.dynamics.moving_links().items()}
    # Gazebo merges links that are fixed together, so each body's shapes go on its first.
    for body in {world.bodies[each.name] for each in world.links}:
        own = [each for each in world.links if world.bodies[each.name] == body]
        shapes = (shape.moved(frames[each.name]) for each in own for shape in each.shapes)
        friction = max(frictions[each] for each in own)
        _add_shapes(arm, tree.links[carriers[body]], shapes, friction, masks[own[0]], files)
    prepare_arm(arm, robot)
    files["robot.urdf"] = ElementTree.tostring(arm, encoding="unicode")
    models = [f"<include><uri>{FOLDER}/robot.urdf</uri></include>"]
    places = [*poses, *[np.eye(7)[6]] * len(world.planes)]
    for index, (solid, pose) in enumerate(zip(world.objects + world.planes, places, strict=True)):
        root, name = Element("robot", name="object"), model_name(index)
        (solid.inertial or _ANY_MASS).write(link := SubElement(root, "link", name=LINK))
        _add_shapes(root, link, solid.shapes, frictions[solid], masks[solid], files)
        files[f"{name}.urdf"] = ElementTree.tostring(root, encoding="unicode")
        static = str(solid.role is not Role.FREE).lower()
        models.append(
            _INCLUDE.format(folder=FOLDER, name=name, static=static, pose=urdf.spell(pose))
        )
    return "".join(models), files


def _frictions(world: World) -> dict[Solid, float]:
    """DART takes the lesser of two, so each has the most that any of its contacts needs."""
    frictions: dict[Solid, float] = defaultdict(float)
    for pair in world.pairs():
        for solid in pair:
            frictions[solid] = max(frictions[solid], ContactLaw.of(*pair).friction)
    return frictions


def _masks(world: World) -> dict[Solid, int]:
    """The arm's bodies that meet the same objects share a bit with those."""
    masks = dict.fromkeys(world.objects + world.planes, _AMONG_OBJECTS)
    met: dict[int, set[Solid]] = {world.bodies[each.name]: set() for each in world.links}
    for one, other in world.pairs():
        if one in world.links:
            met[world.bodies[one.name]].add(other)
    for one, other in world.pairs():
        if one in world.links and world.are_apart(one, other):
            met[world.bodies[one.name]].discard(other)
    kinds = list(dict.fromkeys(map(frozenset, met.values())))
    for link in world.links:
        objects = frozenset(met[world.bodies[link.name]])
        masks[link] = 2 << min(kinds.index(objects), _MASK_BITS - 2)
        for solid in objects:
            masks[solid] |= masks[link]
    return masks


def _add_shapes(
    root: Element,
    link: Element,
    shapes: Iterable[Shape],
    friction: float,
    mask: int,
    files: dict[str, str],
) -> None:
    link.extend([collision(shape, files, f"{FOLDER}/") for shape in shapes])
    for capsule in link.iter("capsule"):  # Gazebo's URDF has none
        capsule.tag = "cylinder"
    root.append(surface := ElementTree.fromstring(_SURFACE.format(friction=friction, mask=mask)))
    surface.set("reference", link.attrib["name"])
