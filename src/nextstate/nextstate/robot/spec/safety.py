"""The ``safety`` section of a robot file."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from nextstate.core.schema import Schema
from nextstate.robot.spec.base import TOPIC


class StopAction(Schema):
    """What secures the robot when nothing here can: on shutdown, or without joint states.

    ``service`` is a controller manager's ``switch_controller``, or a ``std_srvs/Trigger``.
    """

    kind: Literal["switch_controller", "trigger"]
    """``switch_controller`` or ``trigger``."""
    service: str = Field(pattern=TOPIC)
    """The controller manager's ``switch_controller``, or a ``std_srvs/Trigger``."""
    activate: tuple[str, ...] = ()
    """The controllers that hold the robot."""
    deactivate: tuple[str, ...] = ()
    """Those that take nextstate's commands."""

    @model_validator(mode="after")
    def _check_controllers(self) -> "StopAction":
        if self.kind == "switch_controller" and not self.activate:
            raise ValueError("activate: name the controller that holds the robot")
        if self.kind == "trigger" and (self.activate or self.deactivate):
            raise ValueError("activate and deactivate belong to kind: switch_controller")
        return self


class SafetySpec(Schema):
    """What the monitor does to keep this robot safe."""

    fallback: Literal["hold", "damp", "zero"] = "hold"
    """``hold``, ``damp`` or ``zero``."""
    max_input_age: PositiveFloat = 0.1
    """How old inputs may be, in s: at least three ticks. Arming refuses over 2."""
    blend_time: NonNegativeFloat = 0.5
    """From arming to full control, in s, up to 10."""
    braking_time: NonNegativeFloat = 0.2
    """Up to 2 s. Times a joint's speed, it is the distance that the joint is given to stop. With a
    learned policy, 0 lets joints run into their stops."""
    caution_time: PositiveFloat = 5.0
    """The s that identification gets to explain a change, up to 120."""
    stop_action: StopAction | None = None
    """What secures the robot on shutdown, and when the fallback cannot."""
    driver_timeout: PositiveFloat | None = None
    """The s without commands after which the driver itself stops the robot, up to 0.5. With no
    ``stop_action``, one last command and then silence take its place. It does not count behind
    ros2_control's forward controllers, which go on repeating."""
    max_contact_force: PositiveFloat = 20.0
    """The most N that adaptation adds against an obstacle, up to 1,000. In a scene with surfaces to
    touch, it also sets the force that counts as a collision."""
