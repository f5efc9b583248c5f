"""An IMU on a link that joints move against the base, such as a torso above a waist."""

import math

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, Imu, State
from nextstate.robot.robot import Robot


class ImuLink:
    """Takes readings from that link's origin and axes to the base's. Give it them in order."""

    def __init__(self, robot: Robot, body: int) -> None:
        self._scene, self._body = robot.scene, body
        self._data = mujoco.MjData(robot.scene.model)
        self._jacobian = np.empty((6, robot.scene.model.nv))
        self._stamp, self._swing = math.nan, np.zeros(3)
        self._read = self._orientation = np.zeros(4)

    @classmethod
    def of(cls, robot: Robot) -> "ImuLink | None":
        """None if the IMU is fixed to the base."""
        body = robot.imu_mount.body
        return None if body is None else cls(robot, body)

    def at_base(self, imu: Imu, joints: State, stamp: float) -> Imu:
        """``stamp`` is in s. A damaged joint state gives a reading that is not finite."""
        place, axes, motion = self._relative(joints)
        if not np.isfinite([*motion, *imu.orientation]).all():
            return Imu.of(np.full(len(imu.row()), np.nan))
        spin = axes @ imu.angular_velocity - motion[3:]
        swing = np.cross(spin, place) + motion[:3]  # the link's velocity, less the base's
        seconds = stamp - self._stamp if stamp > self._stamp else math.inf
        felt = axes @ imu.acceleration - (swing - self._swing) / seconds - np.cross(spin, swing)
        if (imu.orientation != self._read).any():  # a frozen sensor has to look frozen
            turn = Rotation.from_quat(imu.orientation) * Rotation.from_matrix(axes.T)
            self._orientation = turn.as_quat()
        self._stamp, self._swing, self._read = stamp, swing, imu.orientation
        return Imu(self._orientation, spin, felt)

    def _relative(self, joints: State) -> tuple[Array, Array, Array]:
        """The link's position, rotation, and linear and angular velocity, in the base's frame."""
        scene, data, body, jacobian = self._scene, self._data, self._body, self._jacobian
        held = State(joints.position, joints.velocity, Base.upright(0.0))
        data.qpos[:], velocity = scene.coordinates(held)
        mujoco.mj_kinematics(scene.model, data)
        mujoco.mj_comPos(scene.model, data)
        mujoco.mj_jacBody(scene.model, data, jacobian[:3], jacobian[3:], body)
        place = data.xpos[body] - data.xpos[scene.base_body]
        return place, data.xmat[body].reshape(3, 3), jacobian @ velocity
