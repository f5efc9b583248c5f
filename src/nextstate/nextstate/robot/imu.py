"""Where a floating robot's IMU sits, and its readings moved to the base's origin."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError

if TYPE_CHECKING:
    from nextstate.robot.robot import Robot


@dataclass(frozen=True)
class ImuMount:
    """The IMU's pose in the base's frame, or with ``body`` in that link's: see ``ImuLink``."""

    position: Array  # m, shape (3,)
    rotation: Array  # shape (3, 3); its columns are the IMU's axes
    source: str  # where that is written, for people
    body: int | None = None  # in the scene's model, if joints move it against the base

    @cached_property
    def is_at_origin(self) -> bool:
        """Whether its readings are those of that frame already."""
        return bool(not self.position.any() and np.allclose(self.rotation, np.eye(3), 0, 1e-9))

    def turned(self, rows: Array) -> Array:
        """Rows of an ``Imu``, shape (..., 10), with the base's axes."""
        return rows @ self._turn

    def at_origin(self, rows: Array, angular_acceleration: Array) -> Array:
        """Turned rows without what the IMU feels of the base's rotation, through its lever."""
        spin, moved = rows[..., 4:7], rows.copy()
        along = (spin @ self.position)[..., None]
        inward = spin * along - self.position * (spin * spin).sum(-1, keepdims=True)
        moved[..., 7:] -= angular_acceleration @ self._lever + inward
        return moved

    @cached_property
    def _lever(self) -> Array:
        """``a @ lever`` is the cross product of ``a`` and the position."""
        return np.cross(np.eye(3), self.position)

    @cached_property
    def _turn(self) -> Array:
        x, y, z, w = Rotation.from_matrix(self.rotation.T).as_quat().tolist()
        turn = np.zeros((10, 10))
        # The product of a quaternion with this one, on its right.
        turn[:4, :4] = [[w, -z, y, -x], [z, w, -x, -y], [-y, x, w, -z], [x, y, z, w]]
        turn[4:7, 4:7] = turn[7:, 7:] = self.rotation.T
        return turn


def find_imu(robot: "Robot") -> ImuMount:
    """From the robot file, or else from the description, or else at the base's origin."""
    given, frames = robot.spec.base.imu, _frames(robot)
    if given is not None:
        if given.frame is not None and given.frame not in frames:
            raise InputError(
                f"{robot.path}: base.imu.frame: '{given.frame}' is no link or site. Accepted: "
                f"{', '.join(frames)}"
            )
        frame = frames[given.frame or robot.scene.base_link]
        rotation = frame.rotation @ Rotation.from_euler("xyz", given.rpy).as_matrix()
        source = "base.imu" if frame.body is None else f"base.imu, on the moving '{given.frame}'"
        return ImuMount(frame.position + frame.rotation @ given.xyz, rotation, source, frame.body)
    # A lidar's or a camera's IMU has that device's name first.
    named = [name for name in frames if name.lower().split("/")[-1].startswith("imu")]
    found = [*filter(frames.__contains__, _gyro_sites(robot)), *named]
    if name := next((name for name in found if frames[name].body is None), None):
        return frames[name]
    # Some drivers publish the pelvis's IMU, which their description lacks, so this is no guess.
    hint = f" (if it is the moving '{found[0]}', say so in base.imu.frame)" if found else ""
    return ImuMount(np.zeros(3), np.eye(3), f"the base's origin{hint}")


def _frames(robot: "Robot") -> dict[str, ImuMount]:
    """The robot's links and sites, by name."""
    import mujoco  # fixed bases need none

    model, base = robot.scene.model, robot.scene.base_body
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    sites = [(data.site(site), model.site_bodyid[site]) for site in range(model.nsite)]
    frames = {}
    for each, body in (*sites, *((data.body(body), body) for body in range(model.nbody))):
        if each.name and model.body_rootid[body] == model.body_rootid[base]:
            rigid = int(model.body_weldid[body])
            origin, axes = data.xpos[rigid], data.xmat[rigid].reshape(3, 3)
            pose = (each.xpos - origin) @ axes, axes.T @ each.xmat.reshape(3, 3)
            source = f"the description's '{each.name}'"
            frames[each.name] = ImuMount(*pose, source, None if rigid == base else rigid)
    return frames


def _gyro_sites(robot: "Robot") -> list[str]:
    import mujoco

    model = robot.scene.model
    sites = model.sensor_objid[model.sensor_type == mujoco.mjtSensor.mjSENS_GYRO]
    return [model.site(int(site)).name for site in sites]
