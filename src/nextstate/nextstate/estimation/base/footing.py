"""What the legs say about the floor: which points are near it, how they move, and how it yields."""

import copy
from collections import Counter
from typing import NamedTuple

import mujoco
import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, State
from nextstate.robot.scene.scene import Scene

Vector = tuple[float, float, float]

MOST_POINTS = 8  # the lowest ones; a foot of many shapes has dozens that all say the same
_DEPTHS = np.geomspace(1e-5, 0.05, 16)  # m at which a sole's stiffness is probed
_LOADS = np.array([0.2, 1.0])  # shares of the weight between which it is taken as linear
_FLAT = 0.003  # m
_FAR = 10.0  # m


class Spring(NamedTuple):
    """How the source's floor bears one point, at a depth d below it:

    ``load = stiffness x (d - slack + damping_time x d' + inertia_time x d'')``

    Along the floor the same law holds with no spring, so a foot creeps under a sideways load.
    """

    stiffness: float  # m/s^2 of the whole robot for each m
    slack: float  # m
    damping_time: float  # s
    inertia_time: float  # s^2
    grip: float  # the stiffness that stands in the law along the floor
    friction: float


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
        self._feet = set(scene.feet)
        self.springs = {sole: self._probe(sole) for sole in scene.soles}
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
        return -min(self._height_of(sole) for sole in self.springs)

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

    def _height_of(self, sole: int) -> float:
        floor = self._scene.floor
        self._data.geom_xpos[floor, 2] = -_FAR
        distance = mujoco.mj_geomDistance(self._model, self._data, floor, sole, 2 * _FAR, None)
        return float(distance) - _FAR

    def _probe(self, sole: int) -> Spring:
        """Press the floor against a sole, and read the constraint that MuJoCo makes of it."""
        model, data, floor = self._model, self._data, self._scene.floor
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        bottom, loads = self._height_of(sole), []
        rates, friction = [2500.0, 100.0, 1.0], 1.0  # stiffness, damping and impedance
        for depth in _DEPTHS:
            data.geom_xpos[floor, 2] = bottom + depth
            mujoco.mj_collision(model, data)
            mujoco.mj_makeConstraint(model, data)
            mujoco.mj_referenceConstraint(model, data)
            contact = data.contact
            ours = np.flatnonzero((contact.geom == (floor, sole)).all(1) & (contact.exclude == 0))
            if not len(ours):
                loads.append(0.0)
                continue
            deepest = ours[contact.dist[ours].argmin()]
            first = contact.efc_address[deepest]
            rows = (data.efc_id == deepest) & (data.efc_type == data.efc_type[first])
            loads.append(float(data.efc_D[rows] @ data.efc_aref[rows]) / self._scene.mass)
            rates = data.efc_KBIP[first, :3].tolist()
            friction = float(contact.friction[deepest, 0])
        wanted = _LOADS * 9.81
        light, heavy = np.interp(wanted, loads, _DEPTHS).tolist()
        stiffness = float(wanted[1] - wanted[0]) / max(heavy - light, float(_DEPTHS[0]))
        rate = max(rates[0] * rates[2], 1.0)  # 1/s^2
        slack = heavy - float(wanted[1]) / stiffness
        is_pyramid = model.opt.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL
        grip = stiffness * (friction**2 / 2 if is_pyramid else float(model.opt.impratio))
        return Spring(stiffness, slack, max(rates[1], 1.0) / rate, 1 / rate, grip, friction)


def _velocity(twist: list[float], center: Vector, place: Vector) -> Vector:
    wx, wy, wz, vx, vy, vz = twist
    x, y, z = place[0] - center[0], place[1] - center[1], place[2] - center[2]
    return vx + wy * z - wz * y, vy + wz * x - wx * z, vz + wx * y - wy * x
