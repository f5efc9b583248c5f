"""The effects that shape the ground. They combine, and of two of a kind the last wins."""

from dataclasses import replace
from typing import Any, Literal

from pydantic import Field, PositiveInt, model_validator

from nextstate.robot.scene.ground import HIGHEST_STEP, ROUGHEST, STEEPEST, TILE, TREAD, Ground
from nextstate.sim.gaps.conditions import Conditions
from nextstate.sim.gaps.effect import Effect

_SHORTEST, _LONGEST = 0.1, 10.0  # m; shorter tiles or treads would take thousands of boxes


class _Terrain(Effect):
    @model_validator(mode="after")
    def _check_timeless(self) -> "_Terrain":
        if self.start or self.end is not None:
            raise ValueError("the ground cannot change under a robot. Leave out start and end")
        return self

    @staticmethod
    def _shape(now: Conditions, kind: str, **fields: Any) -> None:
        now.need_floating_base(kind)
        now.ground = replace(now.ground or Ground(now.robot.scene.clearing), **fields)


class RoughGround(_Terrain):
    """Square tiles, each raised or sunk by up to half of ``height``, and tilted by as much."""

    kind: Literal["rough_ground"] = "rough_ground"
    height: float = Field(ge=0.0, le=ROUGHEST)  # m
    size: float = Field(TILE, ge=_SHORTEST, le=_LONGEST)  # m

    def apply(self, now: Conditions) -> None:
        self._shape(now, self.kind, roughness=self.height, tile=self.size)


class Slope(_Terrain):
    """A ramp that begins just ahead of the robot. A positive angle (rad) is uphill."""

    kind: Literal["slope"] = "slope"
    angle: float = Field(ge=-STEEPEST, le=STEEPEST)

    def apply(self, now: Conditions) -> None:
        self._shape(now, self.kind, slope=self.angle)


class Steps(_Terrain):
    """Stairs that begin just ahead of the robot, and lead back after each ``count`` steps."""

    kind: Literal["steps"] = "steps"
    height: float = Field(ge=-HIGHEST_STEP, le=HIGHEST_STEP)  # m; negative is down
    length: float = Field(TREAD, ge=_SHORTEST, le=_LONGEST)  # m
    count: PositiveInt | None = None
    distance: float = Field(0.0, ge=0.0, le=_LONGEST)  # m more of level ground before the first

    def apply(self, now: Conditions) -> None:
        stairs = {"step_height": self.height, "step_length": self.length, "flight": self.count}
        now.need_floating_base(self.kind)
        self._shape(now, self.kind, clearing=now.robot.scene.clearing + self.distance, **stairs)
