"""A floating robot's further topics: its IMU and its odometry."""

import math

import numpy as np
from geometry_msgs.msg import Point, Quaternion, Vector3
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu as ImuMessage

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, Imu
from nextstate.robot.odometry import base_of_odometry, odometry_row, unit_quaternion
from nextstate.robot.robot import Robot
from nextstate_ros.convert import seconds_of, time_message
from nextstate_ros.topics import SENSOR, Topic

_ABSENT = -1.0  # as the first element of a covariance (REP 145)
_ABSURD = 1e9


def imu_topic(robot: Robot) -> Topic:
    """The IMU as a subscriber sees it."""
    return Topic(robot.spec.base.imu_topic, ImuMessage, SENSOR, drives_ticks=True)


def odom_topic(robot: Robot) -> Topic:
    """The odometry as a subscriber sees it."""
    return Topic(robot.spec.base.odom_topic, Odometry, SENSOR, drives_ticks=True)


def imu_message(frame: str, stamp: float, imu: Imu) -> ImuMessage:
    """A reading, in the frame of that name."""
    message = ImuMessage()
    message.header.stamp, message.header.frame_id = time_message(stamp), frame
    fill(message.orientation, imu.orientation)
    fill(message.angular_velocity, imu.angular_velocity)
    fill(message.linear_acceleration, imu.acceleration)
    return message


def imu_of(message: ImuMessage) -> Imu | None:
    """The reading, or None unless it is finite and has an orientation and a gyro."""
    row = numbers(message.orientation, message.angular_velocity, message.linear_acceleration)
    row[:4] = unit_quaternion(row[:4])
    marks = message.orientation_covariance[0], message.angular_velocity_covariance[0]
    return Imu.of(row) if is_sane(row) and _ABSENT not in marks else None


class ImuReader:
    """Takes each message from where the IMU sits to the base's origin and axes.

    A simulation's is there already. So is one in the base link's frame, without ``base.imu``.
    If joints move the IMU, it gets as far as its link, and ``link`` does the rest.
    """

    def __init__(self, robot: Robot, simulated: bool = False) -> None:
        from nextstate.robot.imu_link import ImuLink  # fixed bases need no MuJoCo

        self.link = None if simulated else ImuLink.of(robot)
        self._mount = None if simulated or robot.imu_mount.is_at_origin else robot.imu_mount
        self._base_frame = None if robot.spec.base.imu else robot.scene.base_link
        self._stamp, self._spin = math.nan, np.zeros(3)

    def __call__(self, message: ImuMessage) -> Imu | None:
        """As ``imu_of``."""
        imu = imu_of(message)
        if imu is None or self._mount is None or message.header.frame_id == self._base_frame:
            return imu
        row, stamp = self._mount.turned(imu.row()), seconds_of(message.header.stamp)
        seconds = stamp - self._stamp if stamp > self._stamp else math.inf
        rate, self._stamp, self._spin = (row[4:7] - self._spin) / seconds, stamp, row[4:7]
        return Imu.of(self._mount.at_origin(row, rate))


def odom_message(robot: Robot, stamp: float, base: Base) -> Odometry:
    """The base's pose in the frame ``odom``, and its twist in its own."""
    message, row = Odometry(child_frame_id=robot.scene.base_link), odometry_row(base)
    message.header.stamp, message.header.frame_id = time_message(stamp), "odom"
    for part, values in zip(_parts(message), np.split(row, [3, 7, 10]), strict=True):
        fill(part, values)
    return message


def base_of(message: Odometry) -> Base | None:
    """The base, or None unless it is finite and has an orientation."""
    row = numbers(*_parts(message))
    if not is_sane(row):
        return None
    base = base_of_odometry(row)
    return base if is_sane(base.orientation) else None


def _parts(message: Odometry) -> tuple[Point, Quaternion, Vector3, Vector3]:
    pose, twist = message.pose.pose, message.twist.twist
    return pose.position, pose.orientation, twist.linear, twist.angular


def fill(part: Point | Quaternion | Vector3, values: Array) -> None:
    """Write a message's x, y, z and perhaps w."""
    for axis, value in zip("xyzw", values.tolist(), strict=False):
        setattr(part, axis, value)


def numbers(*parts: Point | Quaternion | Vector3) -> Array:
    """Those of several parts, side by side."""
    return np.array([getattr(p, axis) for p in parts for axis in "xyzw" if hasattr(p, axis)])


def is_sane(values: Array) -> bool:
    """Whether they are finite, and not absurd."""
    return math.hypot(*values.tolist()) < _ABSURD
