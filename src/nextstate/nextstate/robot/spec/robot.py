"""The robot file's schema. Units are SI; angles are in radians."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from nextstate.core.schema import Schema, up_to_version
from nextstate.robot.spec.base import TOPIC, BaseSpec, SimulationSpec
from nextstate.robot.spec.policy import PolicySpec, TaskSpec
from nextstate.robot.spec.safety import SafetySpec

FORMAT_VERSION = 1

CommandKind = Literal["effort", "velocity", "position"]


class JointSpec(Schema):
    """One actuated joint. A joint without ``lower`` and ``upper`` turns freely."""

    name: str
    lower: float | None = None
    upper: float | None = None
    max_velocity: PositiveFloat
    max_effort: PositiveFloat
    max_rate: PositiveFloat | None = None  # command units per s; None derives it from the limits
    home: float = 0.0  # the pose that the task moves around
    rotor_inertia: NonNegativeFloat = 0.0  # kg m^2 as seen at the joint
    stiffness: PositiveFloat | None = None  # N m/rad of the robot's own position servo
    damping: PositiveFloat | None = None  # N m s/rad of its position or velocity servo
    torque_constant: PositiveFloat | None = None  # N m/A at the joint, if its efforts are currents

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


class CommandSpec(Schema):
    """What the robot accepts, and where."""

    kind: CommandKind = "effort"
    interface: Literal["forward", "trajectory", "joint_state"] = "forward"
    topic: str = Field("forward_effort_controller/commands", pattern=TOPIC)
    adds_gravity: bool | None = None  # whether the robot adds its own gravity torque


class MountingSpec(Schema):
    """How a fixed base is turned in the room, whose z is up."""

    rpy: tuple[float, float, float] = (0.0, 0.0, 0.0)  # as in a URDF's origin

    @model_validator(mode="after")
    def _check_radians(self) -> "MountingSpec":
        if max(map(abs, self.rpy)) > 6.3:
            raise ValueError(f"rpy: got {list(self.rpy)}. Accepted: radians, up to a turn")
        return self


class AdaptationSpec(Schema):
    """Settings of the inverse model and of data collection."""

    observer_bandwidth: PositiveFloat = 35.0  # rad/s, once the inertias are known
    exploration: NonNegativeFloat = 2.0  # rad/s^2, the most that noise accelerates a joint
    exploration_share: float = Field(0.2, ge=0.0, le=1.0)  # of ticks that get noise
    stray_limit: PositiveFloat = 6.0  # rad/s of velocity missed within about half a second
    unknown_gravity: bool = False  # whether a floating robot identifies it; for simulated ones
    payload_link: str | None = None  # where loads are carried; None: the last link, or the base
    payload_mass: NonNegativeFloat = 0.0  # kg on that link, beyond the description


class RobotSpec(Schema):
    """Everything about one robot."""

    format_version: Annotated[int, up_to_version(FORMAT_VERSION)] = FORMAT_VERSION
    name: str
    description: str  # a path relative to this file, or package://NAME/PATH
    description_args: dict[str, str] = {}  # xacro arguments
    packages: dict[str, str] = {}  # folders by package name, relative to this file
    floating_base: bool = False
    mounting: MountingSpec = MountingSpec()
    scene: str | None = None  # the scene file, relative to this file
    base: BaseSpec = BaseSpec()
    simulation: SimulationSpec = SimulationSpec()
    rate: float = Field(100.0, gt=0.0, le=5000.0)  # Hz
    state_topic: str = Field("joint_states", pattern=TOPIC)
    command: CommandSpec = CommandSpec()
    joints: list[JointSpec] = Field(min_length=1)
    safety: SafetySpec = SafetySpec()
    policy: PolicySpec = PolicySpec()
    task: TaskSpec = TaskSpec()
    adaptation: AdaptationSpec = AdaptationSpec()

    @model_validator(mode="after")
    def _check_joints(self) -> "RobotSpec":
        needed = {"effort": (), "velocity": ("damping",), "position": ("stiffness", "damping")}
        names = [joint.name for joint in self.joints]
        floats = self.floating_base and self.policy.is_learned
        if floats and self.command.kind == "effort" and self.command.adds_gravity:
            raise ValueError("command.adds_gravity: got true. Accepted for a floating base: false")
        if floats and any(self.mounting.rpy):
            raise ValueError("mounting: a floating base has none. Accepted: a fixed base")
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
