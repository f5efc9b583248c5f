"""What the legs say about the floor: which points are near it, and how they move."""

import copy
from collections import Counter
from typing import NamedTuple

import mujoco

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, State
from nextstate.estimation.base.springs import Spring, height_of, springs_of
from nextstate.robot.scene.scene import Scene

Vector = tuple[float, float, float]

MOST_POINTS = 8  # the lowest ones; a foot of many shapes has dozens that all say the same
_FLAT = 0.003  # m
_FAR = 10.0  # m


class Point(NamedTuple):
    """A low point of a sole, relative to the base's origin and in the world's axes."""

    height: float  # m
    velocity: Vector  # m/s of the material there, which is zero on a foot that rolls
    velocity_before: Vector  # at the same spot of the floor, in the pose before
    velocity_held: Vector  # in this pose, had all joints kept their velocities
    spin: Vector  # rad/s
    spring: Spring
    place: tuple[float, float]  # m along x and y
    foot: int  # the rigid body that it is on


class Footing:
    """The robot's kinematics about its base. MuJoCo finds the low points of any shape."""

    def __init__(self, scene: Scene, home: Array) -> None:
        self._scene = scene
        self._model = copy.copy(scene.model)
        self._data = mujoco.MjData(self._model)
        self._bodies: list[int] = self._model.geom_bodyid.tolist()
        self._welds: list[int] = self._model.body_weldid[self._bodies].tolist()
        self._feet = {sole for foot in scene.feet for sole in foot.soles}
        self.springs = springs_of(scene, scene.soles)
        # Views, which follow the pose.
        self.rotation: Array = self._data.xmat[scene.base_body].reshape(3, 3)  # base to world
        self._center = self._data.subtree_com[scene.base_body]
        self._floor = self._data.geom_xpos[scene.floor]
        self.flat_feet = self._find_flat_feet(home)

    def pose(self, state: State) -> tuple[Vector, Vector]:
        """Take a state whose base is at the origin, and turns but does not move.

        Returns the position and the velocity of the centre of mass.
        """
        model, data = self._model, self._data
        self._twists_before, self._center_before = data.cvel.copy(), self._center.tolist()
        data.qpos[:], velocities = self._scene.coordinates(state)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_comVel(model, data)
        self._twists_held = data.cvel.copy()
        data.qvel[:] = velocities
        mujoco.mj_comVel(model, data)
        mujoco.mj_subtreeVel(model, data)
        return self._center.tolist(), data.subtree_linvel[self._scene.base_body].tolist()

    def clearance(self) -> float:
        """How far the posed robot's base is above its lowest point."""
        return -min(height_of(self._model, self._data, self._scene.floor, s) for s in self.springs)

    def points(self, floor_level: float, reach: float, travel: Vector, step: float) -> list[Point]:
        """The posed robot's points within reach of the floor, and its feet's within a ``step``.

        The lowest comes first. ``travel`` is how far the base has moved since the pose before.
        """
        data, floor = self._data, self._scene.floor
        self._floor[2] = level = floor_level + max(reach, step)
        mujoco.mj_collision(self._model, data)
        if not data.ncon:
            return []
        contact, center = data.contact, self._center.tolist()
        x, y, z = self._center_before
        center_before = (x - travel[0], y - travel[1], z - travel[2])
        found = zip(contact.dist.tolist(), contact.geom.tolist(), contact.pos.tolist(), strict=True)
        low = sorted(row for row in found if row[1][0] == floor and row[1][1] in self.springs)
        points, counts = [], Counter[int]()
        for distance, (_, sole), (x, y, _) in low:
            body, z = self._bodies[sole], level + distance
            counts[self._welds[sole]] += 1
            is_low = z < floor_level + reach or sole in self._feet
            if counts[self._welds[sole]] > MOST_POINTS or not is_low:
                continue
            twist = data.cvel[body].tolist()
            now = _velocity(twist, center, (x, y, z))
            before = _velocity(self._twists_before[body].tolist(), center_before, (x, y, z))
            held = _velocity(self._twists_held[body].tolist(), center, (x, y, z))
            points.append(
                Point(
                    z, now, before, held, twist[:3], self.springs[sole], (x, y), self._welds[sole]
                )
            )
        return points

    def _find_flat_feet(self, home: Array) -> set[int]:
        """Those whose points are all level when the robot stands, and so follow the ground."""
        self.pose(State(home, 0 * home, Base.upright(0.0)))
        points = self.points(-self.clearance(), -_FAR, (0.0, 0.0, 0.0), _FAR)
        heights = {foot: [p.height for p in points if p.foot == foot] for *_, foot in points}
        return {foot for foot, each in heights.items() if max(each) - min(each) < _FLAT}


def _velocity(twist: list[float], center: Vector, place: Vector) -> Vector:
    wx, wy, wz, vx, vy, vz = twist
    x, y, z = place[0] - center[0], place[1] - center[1], place[2] - center[2]
    return vx + wy * z - wz * y, vy + wz * x - wx * z, vz + wx * y - wy * x
