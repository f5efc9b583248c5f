"""The ``compliance`` and ``wrench_sensor`` sections of a robot file."""

from typing import Annotated, Literal

from pydantic import Field

from nextstate.core.schema import Schema
from nextstate.robot.spec.base import TOPIC

_Linear = Annotated[float, Field(ge=0.0, le=20000.0)] | None
_Angular = Annotated[float, Field(ge=0.0, le=2000.0)] | None


class ComplianceSpec(Schema):
    """How the tool gives way. A direction that is ``null`` is as stiff as without this section."""

    stiffness: tuple[_Linear, _Linear, _Linear] = (None, None, None)
    """Along x, y and z, in N/m."""
    angular_stiffness: tuple[_Angular, _Angular, _Angular] = (None, None, None)
    """About them, in N m/rad."""
    frame: Literal["base", "tool"] = "base"
    """Whose axes those are: ``base`` or ``tool``."""

    @property
    def is_set(self) -> bool:
        """Whether any direction has a stiffness of its own."""
        return any(each is not None for each in self.stiffness + self.angular_stiffness)


class WrenchSensorSpec(Schema):
    """A force and torque sensor at the wrist."""

    topic: str = Field(pattern=TOPIC)
    """Where it publishes ``geometry_msgs/WrenchStamped``."""
    link: str
    """The link in whose frame it measures."""
