"""The ``base`` and ``simulation`` sections of a robot file."""

from typing import Literal

from pydantic import Field, PositiveFloat, model_validator

from nextstate.core.schema import Schema

TOPIC = r"^/?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*$"


class ImuSpec(Schema):
    """Where the IMU sits. By default the description's IMU site or link on the trunk says."""

    frame: str | None = None
    """A link or site, which may lie behind joints such as a waist's. By default the base link."""
    xyz: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The IMU's position in that frame, in m."""
    rpy: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Its roll, pitch and yaw there, as in a URDF's ``origin``."""

    @model_validator(mode="after")
    def _check_units(self) -> "ImuSpec":
        if max(map(abs, self.rpy)) > 6.3 or max(map(abs, self.xyz)) > 3.0:
            raise ValueError(f"got {list(self.xyz)} and {list(self.rpy)}. Accepted: m and radians")
        return self


class BaseSpec(Schema):
    """How a floating base is sensed, and when it has fallen."""

    state: Literal["estimate", "odom"] = "estimate"
    """``estimate`` a floating base from the IMU and the legs, or take it from ``odom``."""
    imu_topic: str = Field("imu", pattern=TOPIC)
    """Where the robot publishes ``sensor_msgs/Imu``."""
    imu: ImuSpec | None = None
    odom_topic: str = Field("odom", pattern=TOPIC)
    """Where it publishes ``nav_msgs/Odometry``."""
    on_stand: bool = False
    """The trunk is fixed and the feet are clear, so hardware may run the tracker."""
    height: PositiveFloat | None = None
    """At which a simulation starts. By default the feet are on the floor."""
    min_height: PositiveFloat | None = None
    """With its base below it, the robot has fallen. By default the trunk's centre is judged,
    against 40 % of its standing height."""
    max_tilt: PositiveFloat = 1.0
    """Tilted further from upright, it has fallen."""


class SimulationSpec(Schema):
    """The source simulator."""

    engine: Literal["pybullet", "mujoco"] | None = None
    """The source simulator. By default ``mujoco`` for a floating base, and else ``pybullet``."""
    physics_step: float | None = Field(None, ge=1e-4)
    """The longest step in s. By default the engine's, or a floating robot's own up to 0.005."""
