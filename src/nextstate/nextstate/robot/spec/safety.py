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
    service: str = Field(pattern=TOPIC)
    activate: tuple[str, ...] = ()
    deactivate: tuple[str, ...] = ()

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
    max_input_age: PositiveFloat = 0.1  # s; never less than three ticks
    blend_time: NonNegativeFloat = 0.5  # s from arming to full control
    braking_time: NonNegativeFloat = 0.2  # s; times a joint's speed, the distance it needs to stop
    caution_time: PositiveFloat = 5.0  # s that the model gets to adapt to a change
    stop_action: StopAction | None = None
    driver_timeout: PositiveFloat | None = None  # s without commands after which the driver stops
    max_contact_force: PositiveFloat = 20.0  # N that adaptation may add against an obstacle
