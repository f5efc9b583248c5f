"""The ``base`` and ``simulation`` sections of a robot file."""

from typing import Literal

from pydantic import Field, PositiveFloat

from nextstate.core.schema import Schema

TOPIC = r"^/?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*$"


class BaseSpec(Schema):
    """How a floating base is sensed, and when it has fallen."""

    state: Literal["estimate", "odom"] = "estimate"  # from the IMU and the legs, or as measured
    imu_topic: str = Field("imu", pattern=TOPIC)
    odom_topic: str = Field("odom", pattern=TOPIC)
    height: PositiveFloat | None = None  # m at which a simulation starts; None stands it down
    min_height: PositiveFloat | None = None  # m; None is 40 % of the starting height
    max_tilt: PositiveFloat = 1.0  # rad from upright


class SimulationSpec(Schema):
    """The source simulator."""

    engine: Literal["pybullet", "mujoco"] | None = None  # None: MuJoCo if floating, else PyBullet
    physics_step: float | None = Field(None, ge=1e-4)  # s, at most
