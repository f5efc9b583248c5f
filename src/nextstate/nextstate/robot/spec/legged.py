"""The ``postures`` and ``gamepad`` sections of a robot file."""

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from nextstate.core.schema import Schema


class PosturesSpec(Schema):
    """How a legged robot stands up, lies down and goes passive."""

    stiffness: PositiveFloat | None = None
    """N m/rad while no policy acts. By default a quadruped's follows from its weight, and a
    biped keeps its policy's."""
    damping: PositiveFloat | None = None
    """N m s/rad, also when passive. By default it follows from the stiffness."""
    time: float = Field(2.0, ge=0.5, le=30.0)
    """The s that rising or lowering takes."""
    crouch: list[float] | None = None
    """A quadruped's lying pose, in the order of ``joints``. By default the legs fold until a
    joint nears its limit."""


class GamepadSpec(Schema):
    """Places in ``sensor_msgs/Joy``. The defaults suit an Xbox pad under ROS's ``joy_node``."""

    stand: NonNegativeInt = 0
    """The button that stands the robot up, and lowers a quadruped: A."""
    damp: NonNegativeInt = 1
    """Damps at once: B."""
    walk: NonNegativeInt = 2
    """Hands a standing robot to its policy: X."""
    switch: NonNegativeInt = 3
    """Goes to the next of ``policies``: Y."""
    reset: NonNegativeInt = 6
    """Clears the latch after a fault: Back."""
    forward: NonNegativeInt = 1
    """The axis that walks forward."""
    sideways: NonNegativeInt = 0
    """The one that walks left."""
    turning: NonNegativeInt = 3
    """The one that turns left."""

    @model_validator(mode="after")
    def _check_buttons(self) -> "GamepadSpec":
        buttons = [self.stand, self.damp, self.walk, self.switch, self.reset]
        if len(set(buttons)) < len(buttons):
            raise ValueError(f"got the buttons {buttons}. Accepted: five different ones")
        if len(set(axes := [self.forward, self.sideways, self.turning])) < len(axes):
            raise ValueError(f"got the axes {axes}. Accepted: three different ones")
        return self
