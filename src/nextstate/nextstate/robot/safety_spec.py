"""The ``safety`` section of a robot file."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat

from nextstate.schema import Schema


class SafetySpec(Schema):
    """What the monitor does to keep this robot safe."""

    fallback: Literal["hold", "damp", "zero"] = "hold"
    max_input_age: PositiveFloat = 0.1  # s
    blend_time: NonNegativeFloat = 0.5  # s from arming to full control
