"""Publishes the estimated base, for RViz, Nav2 and ``nextstate view``."""

from importlib.util import find_spec

from geometry_msgs.msg import TransformStamped

from nextstate.core.ticks import Base
from nextstate_ros import base_wire, topics
from nextstate_ros.node import StackNode


class BaseEstimatePublisher:
    """In a namespace the frames are prefixed with it, since all robots share ``/tf``."""

    def __init__(self, node: StackNode) -> None:
        self._robot = node.robot
        self._prefix = f"{node.get_namespace().rstrip('/')}/".lstrip("/")
        self._odometry = node.publisher(topics.BASE_ESTIMATE)
        self._transforms = None
        if find_spec("tf2_msgs"):
            from tf2_msgs.msg import TFMessage

            self._transforms = node.publisher(topics.Topic("/tf", TFMessage, topics.QUEUED))

    def publish(self, base: Base, stamp: float) -> None:
        """To whoever listens."""
        wants_tf = self._transforms and self._transforms.get_subscription_count()
        if not (wants_tf or self._odometry.get_subscription_count()):
            return
        odometry = base_wire.odom_message(self._robot, stamp, base)
        odometry.header.frame_id = self._prefix + odometry.header.frame_id
        odometry.child_frame_id = self._prefix + odometry.child_frame_id
        self._odometry.publish(odometry)
        if self._transforms and wants_tf:
            edge = TransformStamped(header=odometry.header, child_frame_id=odometry.child_frame_id)
            shift, edge.transform.rotation = (
                edge.transform.translation,
                odometry.pose.pose.orientation,
            )
            shift.x, shift.y, shift.z = base.position.tolist()
            self._transforms.publish(self._transforms.msg_type(transforms=[edge]))
