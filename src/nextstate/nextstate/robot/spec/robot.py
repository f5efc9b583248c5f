"""The robot file's schema. Units are SI; angles are in radians."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from nextstate.core.schema import Schema, up_to_version
from nextstate.robot.spec.base import TOPIC, BaseSpec, SimulationSpec
from nextstate.robot.spec.camera import CameraSpec
from nextstate.robot.spec.contact import ComplianceSpec, WrenchSensorSpec
from nextstate.robot.spec.legged import GamepadSpec, PosturesSpec
from nextstate.robot.spec.policy import PolicySpec, TaskSpec
from nextstate.robot.spec.safety import SafetySpec

FORMAT_VERSION = 1

CommandKind = Literal["effort", "velocity", "position"]


class JointSpec(Schema):
    """One actuated joint. A joint without ``lower`` and ``upper`` turns freely."""

    name: str
    """An independent moving joint of the description."""
    lower: float | None = None
    """Position limits: give both, or neither for a joint that turns freely."""
    upper: float | None = None
    """Simulators also keep the description's own."""
    max_velocity: PositiveFloat
    """In rad/s."""
    max_acceleration: PositiveFloat | None = None
    """In rad/s², for commanded motion. Without it, streams keep to 12, or less on a weak motor."""
    max_effort: PositiveFloat
    """In N m."""
    max_rate: PositiveFloat | None = None
    """The fastest change of command, in its unit per s. By default it follows from the limits."""
    home: float = 0.0
    """The pose that the task moves around."""
    rotor_inertia: NonNegativeFloat = 0.0
    """In kg m², as seen at the joint."""
    stiffness: PositiveFloat | None = None
    """N m/rad of the robot's own servo. Required for position commands."""
    damping: PositiveFloat | None = None
    """N m s/rad of that servo. Required for position and velocity commands."""
    torque_constant: PositiveFloat | None = None
    """N m/A at the joint, if the robot takes and reports its effort as a current."""

    @model_validator(mode="after")
    def _check_range(self) -> "JointSpec":
        if (self.lower is None) != (self.upper is None):
            raise ValueError("give both lower and upper, or neither")
        if self.lower is not None and self.upper is not None:
            if self.lower >= self.upper:
                raise ValueError(f"lower ({self.lower}) must be below upper ({self.upper})")
            if not self.lower <= self.home <= self.upper:
                raise ValueError(f"home ({self.home}) must lie in [{self.lower}, {self.upper}]")
        return self


class GainTopics(Schema):
    """Further forward controllers, one for each other command interface of the joints."""

    stiffness: str = Field(pattern=TOPIC)
    """The commands of the one on the stiffness, often called ``kp``."""
    damping: str = Field(pattern=TOPIC)
    """Likewise, often ``kd``."""
    velocity: str | None = Field(None, pattern=TOPIC)
    """It gets zeros."""
    effort: str | None = Field(None, pattern=TOPIC)
    """It gets the feed-forward torque, which otherwise goes into the position."""


class CommandSpec(Schema):
    """What the robot accepts, and where."""

    kind: CommandKind = "effort"
    """``effort``, ``velocity`` or ``position``."""
    interface: Literal["forward", "trajectory", "joint_state", "impedance"] = "forward"
    """``forward``, ``trajectory`` or ``joint_state``; or ``impedance``, whose messages carry a
    position, a velocity, a stiffness, a damping and a feed-forward torque."""
    topic: str = Field("forward_effort_controller/commands", pattern=TOPIC)
    """Where the robot takes commands."""
    adds_gravity: bool | None = None
    """Whether the robot adds its own gravity torque. Hardware requires it of an effort robot."""
    gain_topics: GainTopics | None = None
    """For a ros2_control robot with gain interfaces, which takes positions on ``topic``."""

    @property
    def takes_gains(self) -> bool:
        """Whether each command says with which stiffness and damping to follow it."""
        return self.interface == "impedance" or self.gain_topics is not None

    @model_validator(mode="after")
    def _check_gain_topics(self) -> "CommandSpec":
        if self.gain_topics and (self.kind, self.interface) != ("position", "forward"):
            raise ValueError("gain_topics: needs kind: position and interface: forward")
        return self


class GripperJointSpec(Schema):
    """One driven joint of a gripper. Those that mimic it are not listed."""

    name: str
    """An independent moving joint of the description."""
    lower: float
    """Set-points are kept between this and ``upper``."""
    upper: float
    """In rad or m."""
    max_velocity: PositiveFloat
    """In rad/s or m/s."""
    max_effort: PositiveFloat
    """The hardest that it grips, in N m or N."""
    stiffness: PositiveFloat
    """N m/rad of its servo: the grip is only as right as this. Without a servo, the gain to use."""
    damping: PositiveFloat
    """N m s/rad, likewise."""

    @model_validator(mode="after")
    def _check_range(self) -> "GripperJointSpec":
        if self.lower >= self.upper:
            raise ValueError(f"lower ({self.lower}) must be below upper ({self.upper})")
        return self


class GripperSpec(Schema):
    """Joints that follow set-points unadapted, and may stall. Simulators lock them."""

    joints: list[GripperJointSpec] = Field(min_length=1)
    """In command order."""
    command: CommandSpec | None = None
    """A controller of its own. Without one, its values follow the arm's in the same message."""


class MountingSpec(Schema):
    """How a fixed base is turned in the room, whose z is up."""

    rpy: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Roll, pitch and yaw of a fixed base, as in a URDF's ``origin``."""

    @model_validator(mode="after")
    def _check_radians(self) -> "MountingSpec":
        if max(map(abs, self.rpy)) > 6.3:
            raise ValueError(f"rpy: got {list(self.rpy)}. Accepted: radians, up to a turn")
        return self


class AdaptationSpec(Schema):
    """Settings of the inverse model and of data collection."""

    observer_bandwidth: PositiveFloat = 35.0
    """The most rad/s of a torque robot's disturbance observer. Noise and delay may lower it."""
    exploration: NonNegativeFloat = 2.0
    """The most that exploration noise accelerates a joint, in rad/s²."""
    exploration_share: float = Field(0.2, ge=0.0, le=1.0)
    """The share of ticks that get noise."""
    stray_limit: PositiveFloat = 6.0
    """An episode ends when so many rad/s of velocity are missed within about half a second."""
    unknown_gravity: bool = False
    """Lets a floating robot identify gravity, and change its pace to suit. For simulated
    targets."""
    payload_link: str | None = None
    """Where loads are carried. By default the last joint's link, or a floating base."""
    payload_mass: NonNegativeFloat = 0.0
    """The kg that a fixed-base robot carries there, beyond its description."""


class RobotSpec(Schema):
    """Everything about one robot."""

    format_version: Annotated[int, up_to_version(FORMAT_VERSION)] = FORMAT_VERSION
    """Newer versions are refused."""
    name: str
    """The robot's name."""
    description: str
    """A path, absolute or relative to this file, or ``package://NAME/PATH``."""
    description_args: dict[str, str] = {}
    """Xacro arguments, by name."""
    packages: dict[str, str] = {}
    """Package folders by name, absolute or relative to this file."""
    floating_base: bool = False
    """Whether the base moves freely. With the tracker it is held, as on a test stand."""
    mounting: MountingSpec = MountingSpec()
    scene: str | None = None
    """A scene file, absolute or relative to this file."""
    cameras: tuple[CameraSpec, ...] = ()
    """Those that belong to the robot. A scene file can place more."""
    base: BaseSpec = BaseSpec()
    simulation: SimulationSpec = SimulationSpec()
    rate: float = Field(100.0, gt=0.0, le=5000.0)
    """The control rate in Hz, up to 5,000."""
    state_topic: str = Field("joint_states", pattern=TOPIC)
    """Where the robot publishes ``sensor_msgs/JointState``."""
    command: CommandSpec = CommandSpec()
    joints: list[JointSpec] = Field(min_length=1)
    """The actuated joints, in command order. Others are locked in simulation, near zero."""
    gripper: GripperSpec | None = None
    """A gripper that nextstate commands. Leave it out if another program does."""
    compliance: ComplianceSpec = ComplianceSpec()
    wrench_sensor: WrenchSensorSpec | None = None
    """Without one, the force on the tool is estimated from the model."""
    safety: SafetySpec = SafetySpec()
    policy: PolicySpec = PolicySpec()
    policies: dict[str, str] = {}
    """Further policies of a legged robot, by name: a folder from ``policy import``, or an ONNX
    file that was trained as ``policy`` was. Absolute or relative to this file."""
    postures: PosturesSpec = PosturesSpec()
    gamepad: GamepadSpec = GamepadSpec()
    task: TaskSpec = TaskSpec()
    adaptation: AdaptationSpec = AdaptationSpec()

    @model_validator(mode="after")
    def _check_legged(self) -> "RobotSpec":
        if self.policies and not (self.floating_base and self.policy.is_learned):
            raise ValueError("policies: only a floating base with a learned policy can switch")
        if "default" in self.policies or "" in self.policies:
            raise ValueError("policies: 'default' is the name of policy, and a name is needed")
        strongest = max(joint.max_effort for joint in self.joints)
        for field, most in (("stiffness", 10 * strongest), ("damping", strongest / 2)):
            if (value := getattr(self.postures, field) or 0.0) > most:  # the drives would chatter
                raise ValueError(f"postures.{field}: got {value:g}. Accepted here: up to {most:g}")
        if (crouch := self.postures.crouch) is None:
            return self
        if len(crouch) != len(self.joints):
            raise ValueError(f"postures.crouch: got {len(crouch)} values, not {len(self.joints)}")
        for at, joint in zip(crouch, self.joints, strict=True):
            if joint.lower is not None and not joint.lower <= at <= (joint.upper or 0.0):
                raise ValueError(f"postures.crouch: {at} is beyond the limits of {joint.name}")
        return self

    @model_validator(mode="after")
    def _check_joints(self) -> "RobotSpec":
        needed = {"effort": (), "velocity": ("damping",), "position": ("stiffness", "damping")}
        names = [joint.name for joint in self.joints]
        floats = self.floating_base and self.policy.is_learned
        if floats and self.command.kind == "effort" and self.command.adds_gravity:
            raise ValueError("command.adds_gravity: got true. Accepted for a floating base: false")
        if floats and any(self.mounting.rpy):
            raise ValueError("mounting: a floating base has none. Accepted: a fixed base")
        if floats and (self.compliance.is_set or self.wrench_sensor):
            raise ValueError("compliance and wrench_sensor are for a tool. Accepted: a fixed base")
        if self.gripper and self.policy.is_learned:
            raise ValueError("gripper: a learned policy has none. Delete it, or move it to joints")
        if self.gripper and (self.gripper.command or self.command).takes_gains:
            raise ValueError("gripper.command: a gripper needs a controller that takes no gains")
        for index, finger in enumerate(self.gripper.joints if self.gripper else ()):
            if finger.name in names:
                raise ValueError(f"gripper.joints[{index}].name: '{finger.name}' is listed twice")
            names.append(finger.name)
        for index, joint in enumerate(self.joints):
            if joint.name in names[:index]:
                raise ValueError(f"joints[{index}].name: '{joint.name}' is listed twice")
            for field in needed[self.command.kind]:
                if getattr(joint, field) is None:
                    raise ValueError(
                        f"joints[{index}].{field}: a {self.command.kind}-controlled robot needs "
                        "a positive estimate of its servo's gain"
                    )
        return self
