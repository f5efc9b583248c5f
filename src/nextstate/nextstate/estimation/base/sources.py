"""Where a floating base's state comes from."""

from typing import TYPE_CHECKING, Protocol

from nextstate.core.ticks import Measurement
from nextstate.robot.robot import Robot

if TYPE_CHECKING:
    from nextstate.estimation.base.local_floor import LocalFloor


class BaseSource(Protocol):
    """Gives each measurement a base whose height counts from the ground under the feet."""

    @property
    def floor(self) -> "LocalFloor | None":
        """The ground under the last base, unless it is flat."""

    def complete(self, measurement: Measurement) -> Measurement:
        """The measurement with that base."""


def base_source(robot: Robot) -> BaseSource | None:
    """As the robot file says. A fixed base has none, and needs no MuJoCo."""
    if not robot.has_free_base:
        return None
    from nextstate.estimation.base.estimator import BaseEstimator
    from nextstate.estimation.base.odometry import GroundedOdometry

    return (BaseEstimator if robot.spec.base.state == "estimate" else GroundedOdometry)(robot)
