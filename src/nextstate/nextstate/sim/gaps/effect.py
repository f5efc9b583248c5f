"""What all the effects of a reality gap have in common."""

import math

from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from nextstate.core.schema import Schema
from nextstate.sim.gaps.conditions import Conditions


class Effect(Schema):
    """One difference between source and target, present from ``start`` until ``end`` (s)."""

    start: NonNegativeFloat = 0.0
    end: PositiveFloat | None = None

    @model_validator(mode="after")
    def _check_times(self) -> "Effect":
        if self.end is not None and self.end <= self.start:
            raise ValueError(f"end ({self.end}) must come after start ({self.start})")
        return self

    def is_active(self, time: float) -> bool:
        """Whether it acts at a time since the reset."""
        return self.start <= time < (self.end or math.inf)

    def apply(self, now: Conditions) -> None:
        """Add this effect to the conditions."""
        raise NotImplementedError
