"""Where the floor can push on a legged robot."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, State
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.floating_body import FloatingBody


def foot_wrenches(robot: Robot, body: FloatingBody, position: Array, up: Array) -> Array:
    """Shape (N, F, 6, V): what a unit force on each foot does, then a moment of its sole's size.

    ``up`` (N, 3) is in the base's frame. A ball touches in one point, and so takes no moment.
    """
    usual = np.median(position, axis=0)
    joints, centres, radii, sizes = zip(*_soles(robot, usual), strict=True)
    at_usual = body.frames(usual[None], list(joints))[0][0]
    local = np.linalg.solve(at_usual, np.c_[centres, np.ones(len(joints))][..., None])[:, :3]
    frames, jacobians = body.frames(position, list(joints))
    arms = (frames[..., :3, :3] @ local)[..., 0] - np.array(radii)[:, None] * up[:, None]
    jacobians[:, :, :3] += np.cross(jacobians[:, :, 3:], arms[..., None], axis=2)
    jacobians[:, :, 3:] *= np.array(sizes)[:, None, None]
    return jacobians


def _soles(robot: Robot, pose: Array) -> list[tuple[int, Array, float, float]]:
    """Each foot's joint, its sole's centre in the base's frame, a ball's radius, and a size."""
    import mujoco  # fixed bases need no MuJoCo

    scene = robot.scene
    model, data = scene.model, mujoco.MjData(scene.model)
    data.qpos[:] = scene.coordinates(State(pose, 0 * pose, Base.upright(0.0)))[0]
    mujoco.mj_kinematics(model, data)
    joints, found = scene.dofs.tolist(), []
    for foot in scene.feet:
        if foot.dof in joints:
            shapes = list(foot.soles)
            places = data.geom_xpos[shapes] - data.xpos[scene.base_body]
            size = float(np.ptp(places, axis=0).max() / 2 + model.geom_rbound[shapes].max())
            is_ball = (
                len(shapes) == 1 and model.geom_type[foot.sole] == mujoco.mjtGeom.mjGEOM_SPHERE
            )
            sizes = size * is_ball, size * (not is_ball)
            found.append((joints.index(foot.dof), places.mean(axis=0), *sizes))
    return found
