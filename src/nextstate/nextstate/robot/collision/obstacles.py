"""The plane that a robot stands on, and a scene's floor and objects, as shapes."""

import numpy as np
from transforms3d.euler import euler2mat

from nextstate.core.arrays import Array
from nextstate.robot.collision.shapes import FIXED, WEIGHTLESS, Shape, Skeleton, placement
from nextstate.robot.description import urdf
from nextstate.robot.description.bodies import body_link, frame_of
from nextstate.robot.robot import Robot
from nextstate.robot.spec.scene_file import FLOOR, PLANE, SceneObject, SceneSpec

_FLUSH = 1e-3  # m
_SLAB = 6.0  # a plane is the top of a cube, of this many times the robot's length and travel


def obstacles(robot: Robot, skeleton: Skeleton, scene: SceneSpec) -> list[Shape]:
    """All that stands around the robot, where it is believed to be."""
    return planes(robot, skeleton, scene) + [
        shape.moved(frame_of(each))
        for each in scene.objects
        for shape in object_shapes(robot, each)
    ]


def object_shapes(robot: Robot, body: SceneObject) -> list[Shape]:
    """The convex pieces of an object of the robot's scene, in its own frame."""
    pieces = body_link(body, body.name, robot.scene_folder).findall("collision")
    return [shape for each in pieces if (shape := Shape.read(body.name, FIXED, np.eye(4), each))]


def planes(robot: Robot, skeleton: Skeleton, scene: SceneSpec) -> list[Shape]:
    """The mounting plane and the floor, where there are any, each as the top of a cube."""
    travel = np.minimum(np.maximum(-robot.lower, robot.upper), 10.0)[~robot.revolute].sum()
    side = _SLAB * (skeleton.length + travel)
    tops = {
        PLANE: _mounting_plane(robot, skeleton, scene.mounting_plane),
        FLOOR: None if scene.floor is None else placement(np.r_[0, 0, scene.floor], np.eye(3)),
    }
    below = placement(np.r_[0, 0, -side / 2], np.eye(3))
    return [
        Shape.box(name, FIXED, np.full(3, side), frame @ below)
        for name, frame in tops.items()
        if frame is not None
    ]


def _mounting_plane(robot: Robot, skeleton: Skeleton, is_there: bool | None) -> Array | None:
    """A frame on the base's underside, whose z points away from what the base is bolted to."""
    if is_there is False or (is_there is None and robot.spec.floating_base):  # on a test stand
        return None
    base = skeleton.frames[_base_link(skeleton)]
    # A base drawn with another axis up is usually stood upright by the joint above it.
    upright = placement(base[:3, 3], euler2mat(*robot.spec.mounting.rpy))
    choices = [_underside(skeleton, frame) for frame in (base, upright)]
    standing = [plane for plane in choices if _stands_on(robot, skeleton, plane)]
    return standing[0] if standing else choices[0] if is_there else None


def _base_link(skeleton: Skeleton) -> str:
    """The last link before the first joint that has a shape, since it may stand on a table's."""
    tree = skeleton.tree
    first = next(link for link in tree.order if skeleton.bodies[link] != FIXED)
    chain = [urdf.end(tree.above[first], "parent")]
    while chain[-1] != tree.root:
        chain.append(urdf.end(tree.above[chain[-1]], "parent"))
    solid = {shape.name for shape in skeleton.shapes}
    return next((link for link in chain if link in solid), chain[0])


def _underside(skeleton: Skeleton, frame: Array) -> Array:
    """The frame, moved along its z to the lowest point of the base and what that is fixed on."""
    origin, normal = frame[:3, 3], frame[:3, 2]
    fixed = [shape for shape in skeleton.shapes if shape.body == FIXED]
    heights = [float(((s.points - origin) @ normal).min()) for s in fixed if not s.is_guess]
    for link in {shape.name for shape in fixed if shape.is_guess}:
        centre = skeleton.frames[link] @ np.r_[skeleton.inertials[link].centre, 1]
        heights.append(min(2 * float((centre[:3] - origin) @ normal), 0.0))
    return frame @ placement(np.r_[0, 0, min(heights, default=0.0)], np.eye(3))


def _stands_on(robot: Robot, skeleton: Skeleton, plane: Array) -> bool:
    """Whether the first moving bodies are above the plane at home, as a pendulum's rod is not.

    Later links say nothing: that one of them is below the plane is the fault to be found.
    """
    origin, normal = plane[:3, 3], plane[:3, 2]
    frames = robot.dynamics.joint_frames(robot.home)
    for link in skeleton.tree.order:
        body = skeleton.bodies[link]
        joint = skeleton.tree.above.get(link)
        if joint is None or joint.get("type") == "fixed" or skeleton.parents[body][0] != FIXED:
            continue
        mass, *moment = robot.dynamics.body_parameters[body, :4]
        centre = np.array(moment) / max(mass, WEIGHTLESS)
        axis = frames[body, :3, :3] @ urdf.numbers(joint.find("axis"), "xyz", (1, 0, 0))
        is_turntable = abs(axis @ normal) > 0.99 * np.linalg.norm(axis)
        # A link that swings reaches about twice as far as its centre of mass.
        point = frames[body] @ np.r_[centre * (1 if is_turntable else 2), 1]
        if (point[:3] - origin) @ normal < (-_FLUSH if is_turntable else _FLUSH):
            return False
    return True
