"""The ``base`` and ``simulation`` sections of a robot file."""

from typing import Literal

from pydantic import Field, PositiveFloat

from nextstate.core.schema import Schema

TOPIC = r"^/?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*$"


class BaseSpec(Schema):
    """How a floating base is sensed, and when it has fallen."""

    state: Literal["estimate", "odom"] = "estimate"
    """``estimate`` a floating base from the IMU and the legs, or take it from ``odom``."""
    imu_topic: str = Field("imu", pattern=TOPIC)
    """Where the robot publishes ``sensor_msgs/Imu``."""
    odom_topic: str = Field("odom", pattern=TOPIC)
    """Where it publishes ``nav_msgs/Odometry``."""
    height: PositiveFloat | None = None
    """At which a simulation starts. By default the feet are on the floor."""
    min_height: PositiveFloat | None = None
    """Below it, the robot has fallen. By default 40 % of that."""
    max_tilt: PositiveFloat = 1.0
    """Tilted further from upright, it has fallen."""


class SimulationSpec(Schema):
    """The source simulator."""

    engine: Literal["pybullet", "mujoco"] | None = None
    """The source simulator. By default ``mujoco`` for a floating base, and else ``pybullet``."""
    physics_step: float | None = Field(None, ge=1e-4)
    """The longest step in s. By default the engine's, or a floating robot's own up to 0.005."""
