"""The topics of an arm's scene: objects' poses, and a wrist sensor's wrench."""

from geometry_msgs.msg import PoseStamped, WrenchStamped

from nextstate.core.arrays import Array
from nextstate.robot.description.urdf_repair import WORLD
from nextstate.robot.robot import Robot
from nextstate_ros.base_wire import fill, is_sane, numbers
from nextstate_ros.convert import time_message
from nextstate_ros.topics import SENSOR, Topic


def pose_topics(robot: Robot) -> dict[int, Topic]:
    """As a subscriber sees them, by the object's place in the scene."""
    return {
        index: Topic(each.topic, PoseStamped, SENSOR, drives_ticks=True)
        for index, each in enumerate(robot.surroundings.objects)
        if each.topic
    }


def wrench_topic(robot: Robot) -> Topic | None:
    """Likewise, if the robot has the sensor."""
    sensor = robot.spec.wrench_sensor
    return Topic(sensor.topic, WrenchStamped, SENSOR, drives_ticks=True) if sensor else None


def pose_message(stamp: float, row: Array) -> PoseStamped:
    """From a row of ``Measurement.objects``. It is stamped for when it was true."""
    message = PoseStamped()
    message.header.stamp, message.header.frame_id = time_message(max(stamp - row[7], 0.0)), WORLD
    fill(message.pose.position, row[:3])
    fill(message.pose.orientation, row[3:7])
    return message


def pose_of(message: PoseStamped) -> Array:
    """The position and the quaternion (xyzw) in the message's frame, unchecked."""
    return numbers(message.pose.position, message.pose.orientation)


def wrench_message(frame: str, stamp: float, wrench: Array) -> WrenchStamped:
    """A force and a torque, in the frame of that name."""
    message = WrenchStamped()
    message.header.stamp, message.header.frame_id = time_message(stamp), frame
    fill(message.wrench.force, wrench[:3])
    fill(message.wrench.torque, wrench[3:])
    return message


def wrench_of(message: WrenchStamped) -> Array | None:
    """The force and the torque, or None unless they are finite."""
    wrench = numbers(message.wrench.force, message.wrench.torque)
    return wrench if is_sane(wrench) else None
