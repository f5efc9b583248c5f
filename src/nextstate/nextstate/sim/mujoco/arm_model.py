"""MuJoCo's model of a fixed-base robot in its scene. One model serves any number of ``MjData``."""

from collections.abc import Callable
from itertools import product
from typing import Any
from xml.etree import ElementTree

import numpy as np
from transforms3d.quaternions import mat2quat

from nextstate.core.arrays import Array
from nextstate.robot.collision.shapes import Shape
from nextstate.robot.robot import Robot
from nextstate.robot.scene.from_urdf import prepare_for_mujoco
from nextstate.sim.engine import BodyChanges
from nextstate.sim.loaded_urdf import loaded_urdf
from nextstate.sim.mujoco.window import mujoco
from nextstate.sim.world import ContactLaw, Role, Solid, World

_HARDEST = mujoco.mjMAXIMP  # constraints are soft by default, and a joint would creep on friction
# A contact's impedance rises from nothing to 0.99 over 0.2 mm. Under an arm's 20 N that is 0.1 mm
# deep. One that sets in at once makes whatever slides hop.
_RIGID = (1e-4, 0.99, 2e-4, 0.5, 2.0)
_FRICTION_HARDNESS = 50.0  # times that along the normal, or what should stick creeps
_BITS = {  # contype and conaffinity
    Role.LINK: (1, 0),
    Role.FREE: (2, 7),
    Role.BASE: (4, 0),
    Role.FIXED: (0, 3),
    Role.PLANE: (0, 2),
}
_TO_WXYZ, _TO_XYZW = [0, 1, 2, 6, 3, 4, 5], [0, 1, 2, 4, 5, 6, 3]


class ArmModel:
    """Fixed objects are mocap bodies, and free ones have joints that come after the arm's."""

    def __init__(
        self,
        robot: Robot,
        parameters: BodyChanges,
        step: float,
        visuals: bool = False,
        edit: Callable[[Any], None] | None = None,
    ) -> None:
        """``step`` is the physics step in s. ``edit`` may add to the ``MjSpec``."""
        spec = _arm_spec(robot, parameters, visuals)
        world = World.of(robot, parameters.objects) if robot.solid_objects else None
        soft = _add_world(spec, world, robot.object_poses, step) if world else {}
        if edit:
            edit(spec)
        self.model = model = spec.compile()
        # Every joint has one coordinate, so positions and velocities share their indices.
        self.dofs = np.array([model.joint(name).id for name in robot.joints])
        _set_options(model, parameters, step, has_contacts=world is not None)
        for name, law in soft.items():
            _soften(model, model.pair(name), law)
        self._objects = [model.body(_body_name(each)) for each in world.objects] if world else []
        bodies = world.bodies.items() if world else ()
        self._tool = [model.body(link).id for link, body in bodies if body == robot.tool_frame[0]]

    def read_objects(self, data: Any) -> Array:
        """Positions and quaternions (xyzw), shape (N, 7)."""
        poses = [np.concatenate(self._pose(data, body)) for body in self._objects]
        return np.reshape(poses, (-1, 7))[:, _TO_XYZW]

    def place_objects(self, data: Any, poses: Array) -> None:
        """The reverse. Free objects are then at rest."""
        for body, pose in zip(self._objects, poses[:, _TO_WXYZ], strict=True):
            position, orientation = self._pose(data, body)
            position[:], orientation[:] = pose[:3], pose[3:]
        data.qvel[len(self.dofs) :] = 0.0

    def contact_wrench(self, data: Any) -> Array:
        """On the tool's body during the last step, about the world's origin, shape (6,)."""
        if not data.ncon:
            return np.zeros(6)
        mujoco.mj_rnePostConstraint(self.model, data)
        tx, ty, tz, fx, fy, fz = data.cfrc_ext[self._tool].sum(axis=0).tolist()
        x, y, z = data.subtree_com[self.model.body_rootid[self._tool[0]]].tolist()
        return np.array(
            [fx, fy, fz, tx + y * fz - z * fy, ty + z * fx - x * fz, tz + x * fy - y * fx]
        )

    def _pose(self, data: Any, body: Any) -> tuple[Array, Array]:
        """Views of its position and quaternion."""
        if (mocap := body.mocapid[0]) >= 0:
            return data.mocap_pos[mocap], data.mocap_quat[mocap]
        first = self.model.jnt_qposadr[body.jntadr[0]]
        return data.qpos[first : first + 3], data.qpos[first + 3 : first + 7]


def _arm_spec(robot: Robot, parameters: BodyChanges, visuals: bool) -> Any:
    urdf = loaded_urdf(robot, parameters, visuals)
    prepare_for_mujoco(urdf, visuals)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(urdf, encoding="unicode"))
    rotors = parameters.rotor_inertia
    rotors = robot.rotor_inertia if rotors is None else rotors
    for name, inertia in zip(robot.joints, rotors, strict=True):
        spec.joint(name).armature = inertia
        if not robot.servo.is_identity:
            spec.add_tendon(name=name).wrap_joint(name, 1.0)
    return spec


def _set_options(model: Any, parameters: BodyChanges, step: float, has_contacts: bool) -> None:
    model.opt.timestep = step
    model.opt.gravity = parameters.gravity
    model.dof_solimp[:, :2] = _HARDEST
    model.tendon_solimp_fri[:, :2] = 0.5
    model.dof_solref[:, 0] = model.jnt_solref[:, 0] = 2 * step
    # A warm start would carry the past over a reset, and an automatic reset hide a blow-up.
    off = mujoco.mjtDisableBit
    model.opt.disableflags |= int(off.mjDSBL_WARMSTART) | int(off.mjDSBL_AUTORESET)
    if model.ntendon:  # islands solve with copies of the constraints
        model.opt.disableflags |= int(getattr(off, "mjDSBL_ISLAND", 0))
    if not has_contacts:
        model.opt.disableflags |= int(off.mjDSBL_CONTACT)
        return
    model.opt.cone = mujoco.mjtCone.mjCONE_ELLIPTIC  # a pyramid would steer what slides
    model.opt.impratio = _FRICTION_HARDNESS
    # Flat faces need several points of contact. Newer versions have them by default.
    model.opt.enableflags |= int(getattr(mujoco.mjtEnableBit, "mjENBL_MULTICCD", 0))


def _body_name(solid: Solid) -> str:
    return solid.name if solid.role in (Role.BASE, Role.LINK) else f"object/{solid.name}"


def _add_world(spec: Any, world: World, poses: Array, step: float) -> dict[str, ContactLaw]:
    """Returns the laws of the soft pairs by name, which need the compiled model's masses."""
    rigid = {"solref": [2 * step, 1.0], "solimp": list(_RIGID)}
    for solid, pose in zip(world.objects, poses[:, _TO_WXYZ], strict=True):
        _add_object(spec, solid, pose)
    for solid in world.planes:
        spec.worldbody.add_body(name=_body_name(solid))
    # MuJoCo takes the friction of the geom with the higher priority.
    frictions = {each: each.friction * each.friction_scale for each in world.solids}
    levels = sorted(set(frictions.values()), reverse=True)
    geoms: dict[Solid, list[str]] = {}
    for solid, friction in frictions.items():
        geoms[solid] = [f"{_body_name(solid)}/{index}" for index in range(len(solid.shapes))]
        for name, shape in zip(geoms[solid], solid.shapes, strict=True):
            geom = _add_geom(spec, solid, name, shape)
            geom.contype, geom.conaffinity = _BITS[solid.role]
            geom.friction[0], geom.priority = friction, levels.index(friction)
            geom.solref, geom.solimp = rigid.values()
    soft = {}
    for one, other in world.pairs():
        law = ContactLaw.of(one, other)
        if world.are_apart(one, other):
            spec.add_exclude(bodyname1=_body_name(one), bodyname2=_body_name(other))
        elif law != ContactLaw(min(frictions[one], frictions[other]), np.inf):
            for first, second in product(geoms[one], geoms[other]):
                name = f"{first} {second}"
                pair = spec.add_pair(name=name, geomname1=first, geomname2=second, **rigid)
                pair.friction[:2] = law.friction
                if law.hardness < np.inf:
                    soft[name] = law
    return soft


def _add_object(spec: Any, solid: Solid, pose: Array) -> None:
    body = spec.worldbody.add_body(name=_body_name(solid), pos=pose[:3], quat=pose[3:])
    if (inertial := solid.inertial) is None:
        body.mocap = True
        return
    body.add_freejoint()
    body.explicitinertial, body.mass, body.ipos = True, inertial.mass, inertial.centre
    body.fullinertia = inertial.inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]


def _add_geom(spec: Any, solid: Solid, name: str, shape: Shape) -> Any:
    kinds, (kind, size) = mujoco.mjtGeom, shape.primitive
    geom = spec.body(_body_name(solid)).add_geom(
        name=name, pos=shape.frame[:3, 3], quat=mat2quat(shape.frame[:3, :3])
    )
    geom.type = getattr(kinds, f"mjGEOM_{kind.upper()}")
    if solid.role is Role.PLANE:
        geom.type, geom.size = kinds.mjGEOM_PLANE, [0.0, 0.0, 1.0]
        geom.pos += shape.frame[:3, 2] * size[2] / 2
    elif kind == "mesh":
        vertices, faces = shape.hull
        spec.add_mesh(name=name, uservert=vertices.ravel(), userface=faces.ravel())
        geom.meshname = name
    else:
        geom.size = size / 2 if kind == "box" else [size[0] / 2, size[2] / 2, 0.0]
    if solid.role not in (Role.FREE, Role.FIXED):
        geom.group = 3  # which a window hides
    return geom


def _soften(model: Any, pair: Any, law: ContactLaw) -> None:
    """A spring and damper in N/m, where MuJoCo's own grow with the masses that meet."""
    step = model.opt.timestep
    bodies = model.geom_bodyid[[pair.geom1[0], pair.geom2[0]]]
    inverse_mass = model.body_invweight0[bodies, 0].sum()
    odds = inverse_mass * step * (step * law.hardness + law.damping)
    impedance = np.clip(odds / (1 + odds), mujoco.mjMINIMP, _HARDEST)
    pair.solimp[:2] = impedance
    pair.solref[:] = -np.array([law.hardness, law.damping]) * (1 - impedance) * inverse_mass
