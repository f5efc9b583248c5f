"""A floating robot on a floor, as a MuJoCo model. Every engine and the estimator start from it."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nextstate.core import extras
from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import Base, State
from nextstate.robot.description.mjcf_compile import read_spec
from nextstate.robot.description.urdf import Notes
from nextstate.robot.description.xml_reader import read_xml
from nextstate.robot.rotations import rotation_matrix
from nextstate.robot.scene.coordinates import FreeCoordinates
from nextstate.robot.scene.from_urdf import urdf_spec
from nextstate.robot.scene.ground import Reach

if TYPE_CHECKING:
    from nextstate.robot.robot import Robot

try:
    import mujoco

    from nextstate.robot.scene.blocks import reach_of, replace_floor
    from nextstate.robot.scene.feet import Foot, bare_feet, find_feet, shoe
except ImportError as error:
    raise extras.missing("mujoco", "a floating base") from error

_LONGEST_STEP = 0.005  # s
_PLANAR_AXES = [[1, 0, 0], [0, 0, 1], [0, 1, 0]]  # slide along x, slide along z, turn about y
_TO_WXYZ, _TO_XYZW = [3, 0, 1, 2], [1, 2, 3, 0]
_FLOOR_NAME = re.compile("floor|ground|terrain|plane", re.IGNORECASE)
_LIFTED = 10.0  # m, clear of the floor
_FALLEN_HEIGHT = 0.4  # of the starting height
_ELBOW_ROOM = 0.2  # m of level ground around a robot that stands


class Scene:
    """The description with a free or planar base, a floor at height 0, and a servo on each joint.

    ``model`` is shared: copy it before changing it. Actuator ``j`` drives the robot's joint ``j``.
    With ``blocks``, that many boxes take the floor's place, for a ``Ground`` to be laid from.
    """

    def __init__(self, robot: "Robot", visuals: bool = False, blocks: int = 0) -> None:
        self._robot = robot
        self.notes = Notes()
        with self._explained():
            spec = self._build(visuals)
            self.model = model = self._compile(spec)
        joints = [model.joint(name) for name in robot.joints]
        self.positions = np.array([joint.qposadr[0] for joint in joints])  # indices into qpos
        self.dofs = np.array([joint.dofadr[0] for joint in joints])  # indices into qvel
        self.base_body = int(model.jnt_bodyid[0])
        self.base_link: str = model.body(self.base_body).name
        self.planar = bool(model.jnt_type[0] != mujoco.mjtJoint.mjJNT_FREE)
        self.base_dofs = 3 if self.planar else 6  # they come first
        self._check_base()
        self._free = None if self.planar else FreeCoordinates(self.positions, self.dofs)
        self.floor = int(np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE)[0])
        self.soles = self._geoms_that_meet(self.floor)
        self.substeps = round(robot.period / model.opt.timestep)
        self.mass = float(model.body_subtreemass[self.base_body])  # kg
        self._origin = model.body_pos[self.base_body][[0, 2]] - model.qpos0[:2]  # of a planar base
        self._data = mujoco.MjData(model)
        self._give_feet_shapes(spec)
        if robot.has_solid_trunk:
            self._give_trunk_a_shape(spec)
        self.blocks = self._replace_floor(spec, blocks) if blocks else []  # geoms
        self.height = robot.spec.base.height or self._standing_height(robot.home)
        # The point whose height shows a fall, in the base's frame, which may lie anywhere.
        self._trunk = np.zeros(3) if robot.spec.base.min_height else self._centre_of_trunk()
        standing = self.height + float(self._trunk[2])
        self.min_height = robot.spec.base.min_height or _FALLEN_HEIGHT * standing

    @property
    def links(self) -> list[str]:
        """The names of the robot's bodies."""
        root = self.model.body_rootid
        ours = np.flatnonzero(root == root[self.base_body])
        return [name for index in ours if (name := self.model.body(int(index)).name)]

    @cached_property
    def reach(self) -> Reach:
        """How much ground the robot needs around its base."""
        return reach_of(self.model, self.soles, self.planar, self._robot.period)

    @cached_property
    def clearing(self) -> float:
        """How far the level ground on which the robot starts has to extend, in m."""
        self._standing_height(self._robot.home)
        away = np.abs(self._data.geom_xpos[self.soles, :2]).max(axis=1)
        return float(max(away + self.model.geom_rbound[self.soles])) + _ELBOW_ROOM

    @cached_property
    def feet(self) -> list[Foot]:
        """What the robot stands on at home."""
        self._standing_height(self._robot.home)
        return find_feet(self.model, self._data, self.floor, self.soles)

    def standing(self, position: Array) -> State:
        """Upright and at rest at the origin, with no foot in the floor."""
        height = max(self._robot.spec.base.height or -math.inf, self._standing_height(position))
        return State(position, np.zeros_like(position), Base.upright(height))

    def coordinates(self, state: State) -> tuple[Array, Array]:
        """MuJoCo's ``qpos`` and ``qvel``. States may have leading dimensions."""
        if self._free and state.position.ndim == 1:
            return self._free.coordinates(state)
        base, batch = state.floating_base, state.position.shape[:-1]
        qpos = np.empty((*batch, self.model.nq), like=state.position)
        qvel = np.empty((*batch, self.model.nv), like=state.position)
        qpos[..., self.positions], qvel[..., self.dofs] = state.position, state.velocity
        if self.planar:
            qpos[..., :2] = base.position[..., ::2] - self._origin
            qpos[..., 2] = 2 * np.arctan2(base.orientation[..., 1], base.orientation[..., 3])
            qvel[..., :2], qvel[..., 2] = base.velocity[..., ::2], base.angular_velocity[..., 1]
        else:
            qpos[..., :3], qpos[..., 3:7] = base.position, base.orientation[..., _TO_WXYZ]
            qvel[..., :3], qvel[..., 3:6] = base.velocity, base.angular_velocity
        return qpos, qvel

    def velocity(self, state: State) -> Array:
        """One state's ``qvel`` alone."""
        if self._free:
            return self._free.velocity(state)
        base, qvel = state.floating_base, np.empty(self.model.nv)
        qvel[:2], qvel[2] = base.velocity[::2], base.angular_velocity[1]
        qvel[self.dofs] = state.velocity
        return qvel

    def apart(self, one: State, other: State) -> Array:
        """The way from one pose to another, in the coordinates of ``velocity``."""
        way = np.empty(self.model.nv)
        start, end = self.coordinates(one)[0], self.coordinates(other)[0]
        mujoco.mj_differentiatePos(self.model, way, 1.0, start, end)
        return way

    def state(self, qpos: Array, qvel: Array) -> State:
        """The reverse of ``coordinates``. It shares no memory with them."""
        if self._free and qpos.ndim == 1:
            return self._free.state(qpos, qvel)
        base = np.zeros((*qpos.shape[:-1], Base.SIZE), like=qpos)
        if self.planar:
            half = qpos[..., 2] / 2
            base[..., 0:3:2] = qpos[..., :2] + self._origin
            base[..., 4], base[..., 6] = np.sin(half), np.cos(half)
            base[..., 7:10:2], base[..., 11] = qvel[..., :2], qvel[..., 2]
        else:
            base[..., :3], base[..., 3:7] = qpos[..., :3], qpos[..., 3:7][..., _TO_XYZW]
            base[..., 7:] = qvel[..., :6]
        return State(qpos[..., self.positions], qvel[..., self.dofs], Base.of(base))

    def has_fallen(self, base: Base) -> Any:
        """Whether the base is too low or too tilted; an array of answers for a batch."""
        x, y = base.orientation[..., 0], base.orientation[..., 1]
        upright = 1 - 2 * (x * x + y * y) >= math.cos(min(self._robot.spec.base.max_tilt, math.pi))
        return ~(upright & (self.trunk_height(base) >= self.min_height))

    def trunk_height(self, base: Base) -> Any:
        """What ``min_height`` bounds; an array for a batch."""
        return base.position[..., 2] + rotation_matrix(base.orientation)[..., 2, :] @ self._trunk

    def link_pose(self, state: State, link: str) -> tuple[Array, Array]:
        """A link's position and its (3, 3) rotation, in the world."""
        self._data.qpos[:] = self.coordinates(state)[0]
        mujoco.mj_kinematics(self.model, self._data)
        body = self._data.body(link)
        return body.xpos.copy(), body.xmat.reshape(3, 3).copy()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings(action="ignore"):  # about attributes that still work
                yield
        except (ValueError, mujoco.FatalError) as error:
            path = self._robot.description.path
            raise InputError(f"{path}: MuJoCo cannot simulate it: {error}") from error

    def _build(self, visuals: bool) -> Any:
        robot, path = self._robot, self._robot.description.path
        root = read_xml(path)
        if root.tag == "mujoco":
            spec, _ = read_spec(root, path, self.notes, contacts=True)
        else:
            spec = urdf_spec(robot, visuals, self.notes)
        for part in (*spec.keys, *spec.actuators):
            spec.delete(part)
        for joint in spec.joints:  # as the description names them
            if not joint.name and joint.parent.name and len(joint.parent.joints) == 1:
                joint.name = f"{joint.parent.name}_joint"
        if unnamed := [name for name in robot.joints if spec.joint(name) is None]:
            raise InputError(f"{path}: the joint '{unnamed[0]}' has no name in it. Give it one")
        self._free_the_base(spec)
        self._add_floor(spec)
        for index, name in enumerate(robot.joints):
            self._add_servo(spec, index, name)
        return spec

    def _compile(self, spec: Any) -> Any:
        robot, model = self._robot, spec.compile()
        longest = robot.spec.simulation.physics_step or min(model.opt.timestep, _LONGEST_STEP)
        model.opt.timestep = robot.period / math.ceil(robot.period / longest - 1e-9)
        # Files that were tuned for MJX cut the solver short, and RK4 would cost four times as much.
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
        model.opt.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
        model.opt.iterations, model.opt.ls_iterations, model.opt.tolerance = 30, 20, 1e-7
        # The midphase's boxes are tied to centres of mass, which gaps and identification move.
        off = mujoco.mjtDisableBit
        model.opt.disableflags = int(off.mjDSBL_AUTORESET) | int(off.mjDSBL_MIDPHASE)
        return model

    def _free_the_base(self, spec: Any) -> None:
        """Keep the robot's joints and its base's, and lock the rest."""
        base = spec.joint(self._robot.joints[0]).parent
        while base.parent.name != "world":
            base = base.parent
        base.name = base.name or "base"
        for index, body in enumerate(base.find_all("body")):  # gaps find bodies by name
            body.name = body.name or f"{base.name}_part_{index}"
        for body in [body for body in spec.worldbody.bodies if body != base]:
            if body.joints or body.find_all("joint"):
                self.notes.add("Loose objects in the scene are left out", body.name)
                spec.delete(body)
        for joint in spec.joints:
            if joint.name not in self._robot.joints and joint.parent != base:
                self.notes.add("Joints that the robot file does not list are locked", joint.name)
                spec.delete(joint)
        if not base.joints:
            base.add_freejoint()

    def _add_floor(self, spec: Any) -> None:
        planes = [geom for geom in spec.geoms if geom.type == mujoco.mjtGeom.mjGEOM_PLANE]
        if planes and planes[0].parent.name == "world":
            planes[0].pos[2] = 0.0  # heights count from the floor
        if not planes:
            self.notes.add("The description has no floor, so a flat one was added")
            floor = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 0.1])
            floor.contype = floor.conaffinity = 2**31 - 1
            floor.condim = 3
            # A robot's file may pair its feet with the floor of the scene that includes it.
            paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
            lacking = sorted(paired - {geom.name for geom in spec.geoms})
            floor.name = next((name for name in lacking if _FLOOR_NAME.search(name)), "")
        geoms = {geom.name for geom in spec.geoms}
        for pair in spec.pairs:
            if not {pair.geomname1, pair.geomname2} <= geoms:
                spec.delete(pair)

    def _add_servo(self, spec: Any, index: int, name: str) -> None:
        robot, joint = self._robot, spec.joint(name)
        joint.armature = robot.rotor_inertia[index]
        hints = robot.description.hints.get(name)
        if robot.servo.stiffness[index] and hints and hints.stiffness and not hints.damping:
            joint.damping = 0 * joint.damping  # it stood in for the damping of the file's servo
        joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE  # the robot file's limit acts
        servo = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.gaintype, servo.biastype = mujoco.mjtGain.mjGAIN_FIXED, mujoco.mjtBias.mjBIAS_AFFINE
        servo.dyntype, servo.gear = mujoco.mjtDyn.mjDYN_NONE, [1, 0, 0, 0, 0, 0]
        servo.inheritrange = 0
        servo.gainprm[0] = robot.servo.gain[index]
        servo.biasprm[:3] = [0, -robot.servo.stiffness[index], -robot.servo.damping[index]]
        servo.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
        servo.forcelimited = mujoco.mjtLimited.mjLIMITED_TRUE
        servo.forcerange = [-robot.max_effort[index], robot.max_effort[index]]

    def _check_base(self) -> None:
        model, count = self.model, int(self.model.body_jntnum[self.base_body])
        if self.planar and not (
            count == 3
            and model.jnt_type[:3].tolist() == [2, 2, 3]
            and np.allclose(model.jnt_axis[:3], _PLANAR_AXES)
            and np.allclose(model.jnt_pos[2], 0)
            and np.allclose(model.body_quat[self.base_body], [1, 0, 0, 0])
        ):
            raise InputError(
                f"{self._robot.description.path}: the base '{self.base_link}' has {count} joints. "
                "Accepted: none, a free joint, or slides along x and z and a hinge about y"
            )

    def _geoms_that_meet(self, floor: int) -> list[int]:
        model = self.model
        meets = (model.geom_contype & model.geom_conaffinity[floor]) | (
            model.geom_conaffinity & model.geom_contype[floor]
        )
        meets[model.pair_geom1[model.pair_geom2 == floor]] = 1
        meets[model.pair_geom2[model.pair_geom1 == floor]] = 1
        ours = model.body_rootid[model.geom_bodyid] == model.body_rootid[self.base_body]
        return list(np.flatnonzero((meets != 0) & ours).tolist())

    def _give_feet_shapes(self, spec: Any) -> None:
        lowest_sole = _LIFTED - self._standing_height(self._robot.home)
        if feet := bare_feet(self.model, self._data, self.soles, lowest_sole):
            names = [self.model.body(foot).name for foot in feet]
            self.notes.add("Feet that could not touch the floor got a stand-in shape", *names)
            with self._explained():
                shoe(spec, self.model, self._data, feet, self.floor)
                self.model = self._compile(spec)
            self._data, self.soles = mujoco.MjData(self.model), self._geoms_that_meet(self.floor)
        if not self.soles:
            raise InputError(
                f"{self._robot.description.path}: no part of the robot can touch the floor. Give "
                "its feet collision shapes, or put their meshes where the description names them"
            )

    def _centre_of_trunk(self) -> Array:
        """Of the mass that is fixed to the base."""
        self._standing_height(self._robot.home)
        masses = self.model.body_mass * (self.model.body_weldid == self.base_body)
        return np.asarray(masses @ self._data.xipos / masses.sum() - [0.0, 0.0, _LIFTED])

    def _give_trunk_a_shape(self, spec: Any) -> None:
        model = self.model
        if self.base_body not in model.body_weldid[model.geom_bodyid[self.soles]]:
            self._standing_height(self._robot.home)
            with self._explained():
                heaviest = np.argmax(model.body_mass * (model.body_weldid == self.base_body))
                shoe(spec, model, self._data, [int(heaviest)], self.floor)
                self.model = self._compile(spec)
            self._data, self.soles = mujoco.MjData(self.model), self._geoms_that_meet(self.floor)

    def _replace_floor(self, spec: Any, count: int) -> list[int]:
        with self._explained():
            boxes = replace_floor(spec, self.floor, count)
            self.model = model = self._compile(spec)
        self.floor = int(np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE)[0])
        self._data, self.soles = mujoco.MjData(model), self._geoms_that_meet(boxes[0].id)
        return [box.id for box in boxes]

    def _standing_height(self, position: Array) -> float:
        state = State(position, np.zeros_like(position), Base.upright(_LIFTED))
        model, data = self.model, self._data
        data.qpos[:] = self.coordinates(state)[0]
        mujoco.mj_kinematics(model, data)
        gaps = (mujoco.mj_geomDistance(model, data, self.floor, s, 1e3, None) for s in self.soles)
        return _LIFTED - float(min(gaps, default=math.inf))
