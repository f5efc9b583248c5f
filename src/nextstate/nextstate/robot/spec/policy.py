"""The ``policy`` and ``task`` sections of a robot file."""

from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from nextstate.core.schema import Schema


def _check_order(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError(f"got {list(ends)}. Accepted: the least value, then the greatest")
    return ends


Numbers = float | list[float]  # one for all, or one each
Range = Annotated[tuple[float, float], AfterValidator(_check_order)]
Point = tuple[float, float, float]


class TermSpec(Schema):
    """One part of the observation. It is clipped, then scaled, then stacked oldest first."""

    term: str  # a built-in term, or ``module:function``
    scale: Numbers = 1.0
    clip: Range | None = None
    scale_first: bool = False  # scale before the clip
    history: PositiveInt = Field(1, le=1000)
    params: dict[str, int | float | str | list[float] | list[str]] = {}


class ActionSpec(Schema):
    """command = offset + scale * action, after ``clip`` and before ``command_clip``."""

    scale: Numbers = 1.0
    offset: Numbers | None = None  # None: the default pose for position commands, else zero
    clip: Range | None = None
    command_clip: list[Range] | None = Field(None, min_length=1)
    joints: list[str] | None = None  # those that it drives; the rest hold their default pose


class PolicySpec(Schema):
    """The shipped tracker of smooth random trajectories, an ONNX file, or Python code.

    Lists of a learned policy are in the order of its own ``joints``.
    """

    kind: Literal["tracker", "onnx", "python"] = "tracker"
    bandwidth: PositiveFloat = 10.0  # rad/s of the tracker's critically damped error dynamics
    amplitude: NonNegativeFloat = 0.6  # rad or m, at most; shrunk to fit the limits and keep clear
    blind_amplitude: NonNegativeFloat = 0.2  # rad, at most, where collision shapes are missing
    frequency: PositiveFloat = 0.5  # Hz, at most; slowed to fit the velocity limits
    file: str | None = None  # the ONNX file, relative to the robot file
    entry_point: str | None = None  # ``module:function``, which returns the policy
    joints: list[str] | None = None  # None is the robot file's order
    default_pose: Numbers | None = None  # None is the robot's home
    observations: list[TermSpec] = []
    stack: Literal["by_term", "by_tick"] = "by_term"  # how histories are laid out
    action: ActionSpec = ActionSpec()

    @property
    def is_learned(self) -> bool:
        """Whether it was trained, and so expects the gains, limits and base of its training."""
        return self.kind != "tracker"

    @property
    def has_reference(self) -> bool:
        """Whether it follows a trajectory, which can be read ahead and gives a tracking error."""
        return self.kind == "tracker"

    @model_validator(mode="after")
    def _check_source(self) -> "PolicySpec":
        if self.kind == "onnx" and not self.file:
            raise ValueError("file: name the ONNX file")
        if self.kind == "python" and not self.entry_point:
            raise ValueError("entry_point: name the policy as module:function")
        return self


class TaskSpec(Schema):
    """What a learned policy is asked to do, and how that is rewarded."""

    kind: Literal["velocity", "run", "reach"] = "velocity"
    duration: PositiveFloat = 20.0  # s of a scored episode
    forward: Range = (-0.5, 1.0)  # m/s; these three bound the velocity command
    sideways: Range = (-0.5, 0.5)  # m/s
    turning: Range = (-1.0, 1.0)  # rad/s
    hold_time: PositiveFloat = 5.0  # s for which a drawn command or goal stays
    alive: float = 0.0  # reward for each tick without a fall
    action_cost: NonNegativeFloat = 0.0  # times the squared action
    tip: str | None = None  # the link that reaches; None is the one that carries loads
    start_noise: NonNegativeFloat = 0.0  # rad, the most that a simulated joint starts from home
