"""Where the floor can push on a legged robot."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, State
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.floating_body import FloatingBody

_LIFTED = 10.0  # m, clear of the floor
_LOW = 0.3  # of the base's height, within which the end of a limb counts as a foot
_LEVEL = 0.005  # m, within which shapes make one sole


def foot_wrenches(robot: Robot, body: FloatingBody, position: Array, up: Array) -> Array:
    """Shape (N, F, 6, V): what a unit force on each foot does, then a moment of its sole's size.

    ``up`` (N, 3) is in the base's frame. A ball touches in one point, and so takes no moment.
    """
    usual = np.median(position, axis=0)
    joints, centres, radii, sizes = zip(*_soles(robot, body.ends, usual), strict=True)
    at_usual = body.frames(usual[None], list(joints))[0][0]
    local = np.linalg.solve(at_usual, np.c_[centres, np.ones(len(joints))][..., None])[:, :3]
    frames, jacobians = body.frames(position, list(joints))
    arms = (frames[..., :3, :3] @ local)[..., 0] - np.array(radii)[:, None] * up[:, None]
    jacobians[:, :, :3] += np.cross(jacobians[:, :, 3:], arms[..., None], axis=2)
    jacobians[:, :, 3:] *= np.array(sizes)[:, None, None]
    return jacobians


def _soles(robot: Robot, ends: list[int], pose: Array) -> list[tuple[int, Array, float, float]]:
    """Each foot's joint, its sole's centre in the base's frame, a ball's radius, and a size."""
    import mujoco  # fixed bases need no MuJoCo

    scene = robot.scene
    model, data = scene.model, mujoco.MjData(scene.model)
    data.qpos[:] = scene.coordinates(State(pose, 0 * pose, Base.upright(_LIFTED)))[0]
    mujoco.mj_kinematics(model, data)
    soles = np.array(scene.soles)
    heights = np.array(
        [mujoco.mj_geomDistance(model, data, scene.floor, each, 1e3, None) for each in soles]
    )
    carriers, lowest = model.body_weldid[model.geom_bodyid[soles]], {}
    for joint in ends:
        if (own := carriers == model.dof_bodyid[scene.dofs[joint]]).any():
            lowest[joint] = heights[own].min(), soles[own & (heights < heights[own].min() + _LEVEL)]
    floor, found = min(height for height, _ in lowest.values()), []
    for joint, (height, shapes) in lowest.items():
        if height < floor + _LOW * scene.height:
            places = data.geom_xpos[shapes] - data.xpos[scene.base_body]
            size = float(np.ptp(places, axis=0).max() / 2 + model.geom_rbound[shapes].max())
            is_ball = (
                len(shapes) == 1 and model.geom_type[shapes[0]] == mujoco.mjtGeom.mjGEOM_SPHERE
            )
            found.append((joint, places.mean(axis=0), size * is_ball, size * (not is_ball)))
    return found
