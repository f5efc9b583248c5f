"""The graph's topics, each with its type and QoS, so that both ends always agree."""

from dataclasses import dataclass, replace
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, Twist, WrenchStamped
from nav_msgs.msg import Odometry
from nextstate_msgs.msg import Desired, Estimate, Heartbeat, Proposal, Step
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState, Joy
from std_msgs.msg import Empty, Float64MultiArray, String
from trajectory_msgs.msg import JointTrajectory

_BACKLOG = 2000  # Steps that the recorder or the identifier may fall behind without losing one


def _reliable(depth: int, latched: bool = False) -> QoSProfile:
    durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.RELIABLE, durability=durability)


NEWEST = _reliable(1)  # an old command is worse than none
QUEUED = _reliable(10)
LATCHED = _reliable(1, latched=True)
# Sent anew on every tick, so acknowledging and resending would cost time and gain nothing.
EVERY_TICK = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
# Several may come within a tick, each for some of the joints.
SET_POINTS = QoSProfile(depth=4, reliability=ReliabilityPolicy.BEST_EFFORT)
# All messages of one tick have to fit, from a fast driver that splits its states.
SENSOR = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)


@dataclass(frozen=True)
class Topic:
    """A name relative to the graph's namespace, and how it is published."""

    name: str
    type: Any
    qos: QoSProfile
    drives_ticks: bool = False  # lockstep stalls if one such message is lost
    raw: bool = False  # a subscriber gets the serialised bytes

    def published(self) -> "Topic":
        """A sensor's topic for its publisher: reliable, which every kind of subscriber hears."""
        return replace(self, qos=QUEUED)

    def qos_in(self, lockstep: bool) -> QoSProfile:
        """In lockstep a message must also reach a subscriber that is discovered after it."""
        return _reliable(self.qos.depth, True) if lockstep and self.drives_ticks else self.qos


DESIRED = Topic("policy/desired", Desired, EVERY_TICK, drives_ticks=True)
PROPOSAL = Topic("inverse_dynamics/proposal", Proposal, EVERY_TICK, drives_ticks=True)
STEP = Topic("monitor/step", Step, _reliable(_BACKLOG), drives_ticks=True)
ESTIMATE = Topic("sysid/estimate", Estimate, NEWEST, drives_ticks=True)
REFERENCE = Topic("reference", JointState, QUEUED)
CMD_VEL = Topic("cmd_vel", Twist, EVERY_TICK)
JOY = Topic("joy", Joy, SENSOR)
BASE_ESTIMATE = Topic("base_estimate/odom", Odometry, QUEUED)
JOINT_TRAJECTORY = Topic("joint_trajectory", JointTrajectory, NEWEST)
TARGET_JOINT = Topic("target_joint", JointState, SET_POINTS)
TARGET_POSE = Topic("target_pose", PoseStamped, EVERY_TICK)
EXTERNAL_WRENCH = Topic("external_wrench", WrenchStamped, QUEUED)
WRENCH_DEVIATION = Topic("external_wrench/deviation", WrenchStamped, QUEUED)
GRIP = Topic("policy/grip", Float64MultiArray, EVERY_TICK)
GRIP_ROWS = 4  # its command, position, velocity and wanted position, each for all its joints
MODE = Topic("monitor/mode", String, LATCHED)
ALARM = Topic("monitor/alarm", String, QUEUED)
IDENTITY = Topic("monitor/robot", String, LATCHED)
HEARTBEAT = Topic("monitor/heartbeat", Heartbeat, EVERY_TICK)
TAKEOVER = Topic("watchdog/takeover", Heartbeat, EVERY_TICK)
ALIVE = Topic("watchdog/alive", Empty, EVERY_TICK)
DIAGNOSTICS = Topic("/diagnostics", DiagnosticArray, QUEUED)
OF_A_TICK = (DESIRED, PROPOSAL, STEP)
