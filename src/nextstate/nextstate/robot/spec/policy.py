"""The ``policy`` and ``task`` sections of a robot file."""

import math
from typing import Annotated, Literal, get_args

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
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
_Speed = Annotated[float, Field(gt=0.0, le=3.0)]
Axis = Literal["x", "y", "z", "rx", "ry", "rz"]
AXES: tuple[str, ...] = get_args(Axis)


class TermSpec(Schema):
    """One part of the observation. It is clipped, then scaled, then stacked oldest first."""

    term: str
    """A built-in term, or ``module:function``."""
    scale: Numbers = 1.0
    """One number, or one for each value."""
    clip: Range | None = None
    """``[low, high]``, applied before the scale."""
    scale_first: bool = False
    """Scale before clipping."""
    history: PositiveInt = Field(1, le=1000)
    """Ticks to stack, oldest first. The first value fills them all."""
    params: dict[str, int | float | str | list[float] | list[str]] = {}
    """The term's parameters."""


class ToolActionSpec(Schema):
    """Outputs that place the tool and press with it, along and about the base frame's axes."""

    moves: list[Axis] = ["x", "y", "z"]
    """What the first outputs move, in m and rad. On the other axes the tool is as at home."""
    pushes: list[Axis] = []
    """Where the remaining outputs add a force or a torque, in N and N m."""
    relative_to: Literal["home", "base", "tool", "set_point", "object"] = "home"
    """What moves count from: the tool's pose at ``home``, the ``base``, the ``tool`` as it is, its
    last ``set_point``, or an ``object``. For base and object, turns count from home."""
    object: str | None = None
    """The scene's object, for ``relative_to: object``."""
    max_speed: _Speed | tuple[_Speed, _Speed, _Speed] = 0.25
    """Of the set-point, in m/s: one for all directions, or one each along x, y and z."""
    max_turning: float = Field(1.0, gt=0.0, le=10.0)
    """Likewise, in rad/s."""
    max_lead: float = Field(0.05, gt=0.0, le=1.0)
    """The m by which the set-point may get ahead of a tool that is held up, on each axis."""

    @model_validator(mode="after")
    def _check_axes(self) -> "ToolActionSpec":
        for name, axes in (("moves", self.moves), ("pushes", self.pushes)):
            if len(set(axes)) < len(axes):
                raise ValueError(f"{name}: got {', '.join(axes)}. Accepted: each axis once")
        if not (self.moves or self.pushes):
            raise ValueError("moves and pushes are both empty. Accepted: at least one axis")
        if (self.relative_to == "object") != (self.object is not None):
            raise ValueError("object and relative_to: object go together. Give both, or neither")
        return self


class ActionSpec(Schema):
    """command = offset + scale * action, after ``clip`` and before ``command_clip``."""

    scale: Numbers = 1.0
    """The command is ``offset + scale * action``."""
    offset: Numbers | None = None
    """By default the default pose for position commands, and else zero."""
    clip: Range | None = None
    """``[low, high]`` for the network's output. ``last_action`` sees the result."""
    command_clip: list[Range] | None = Field(None, min_length=1)
    """One ``[low, high]`` for each command."""
    joints: list[str] | None = None
    """Those that the outputs drive, by default all. The rest hold their default pose."""
    tool: ToolActionSpec | None = None
    """The outputs act on the tool, through its ``compliance``, and not on joints."""

    @model_validator(mode="after")
    def _check_subject(self) -> "ActionSpec":
        if self.tool and self.joints:
            raise ValueError("joints and tool: the outputs drive one or the other")
        return self


class PolicySpec(Schema):
    """The shipped tracker of smooth random trajectories, an ONNX file, or Python code.

    Lists of a learned policy are in the order of its own ``joints``.
    """

    kind: Literal["tracker", "onnx", "python"] = "tracker"
    """``onnx``, ``python``, or a model-based ``tracker`` of trajectories."""
    bandwidth: PositiveFloat = 10.0
    """Of the tracker's critically damped error dynamics, in rad/s."""
    amplitude: NonNegativeFloat = 0.6
    """The farthest that generated motion goes from ``home``. It shrinks to fit and keep clear."""
    blind_amplitude: NonNegativeFloat = 0.2
    """The same where collision shapes are missing. On a sliding joint, times a third of its
    travel."""
    frequency: PositiveFloat = 0.5
    """Generated motion's highest, in Hz. It slows to fit ``max_velocity``."""
    file: str | None = None
    """The ONNX file, absolute or relative to this file."""
    entry_point: str | None = None
    """A Python policy, as ``module:function``."""
    joints: list[str] | None = None
    """A learned policy's own joint order, by default the file's."""
    default_pose: Numbers | None = None
    """What its observations and actions are relative to, by default ``home``."""
    observations: list[TermSpec] = []
    stack: Literal["by_term", "by_tick"] = "by_term"
    """``by_term`` keeps each term's history together, as Isaac Lab and mjlab do. ``by_tick`` stacks
    whole observations: neighbouring terms with the same history go together."""
    history_order: list[NonNegativeInt] | None = Field(None, min_length=1)
    """Which ticks of a history the network takes, in its order. 0 is the newest."""
    action: ActionSpec = ActionSpec()
    decimation: int = Field(1, ge=1, le=1000)
    """Control ticks for each of an arm's actions. A ``history`` then counts actions."""

    @property
    def observed_objects(self) -> tuple[str, ...]:
        """The scene's objects on whose poses its actions depend."""
        names = [term.params.get("object") for term in self.observations]
        names.append(self.action.tool.object if self.action.tool else None)
        return tuple(dict.fromkeys(name for name in names if isinstance(name, str)))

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


class InsertionSpec(Schema):
    """Putting the tool into an object. Points are the tool's, in m in that object's frame."""

    object: str
    """The scene's object that has the hole."""
    start: Point
    """Where the tool is brought in a straight line, before the policy takes over."""
    approach_speed: _Speed = 0.1
    """On that line, in m/s."""
    goal: Point
    """Where it is when it is fully in."""
    tolerance: PositiveFloat = 0.002
    """How near to ``goal`` counts as inserted."""
    uncertainty: float = Field(0.0, ge=0.0, le=0.1)
    """In training, the hole is up to so far to the side of where the policy believes it."""
    max_force: PositiveFloat = 20.0
    """The N on the tool above which the reward falls."""

    @model_validator(mode="after")
    def _check_way(self) -> "InsertionSpec":
        if not self.tolerance < (way := math.dist(self.start, self.goal)) <= 1.0:
            raise ValueError(
                f"start and goal are {way:g} m apart. Accepted: more than the tolerance, up to 1 m"
            )
        return self


class TaskSpec(Schema):
    """What a learned policy is asked to do, and how that is rewarded."""

    kind: Literal["velocity", "run", "reach", "insert"] = "velocity"
    """What a learned policy does: follow ``velocity`` commands, ``run``, ``reach`` points, or
    ``insert`` the tool."""
    duration: PositiveFloat = 20.0
    """Of a scored episode, in s."""
    forward: Range = (-0.5, 1.0)
    """The range of velocity commands in m/s. ``cmd_vel`` is clipped to it."""
    sideways: Range = (-0.5, 0.5)
    """Likewise."""
    turning: Range = (-1.0, 1.0)
    """Likewise, in rad/s."""
    hold_time: PositiveFloat = 5.0
    """The s for which a drawn command or point stays."""
    alive: float = 0.0
    """The reward for each tick without a fall."""
    action_cost: NonNegativeFloat = 0.0
    """The cost of the squared action."""
    tip: str | None = None
    """The link that reaches, or that ``target_pose`` places. By default the payload link, but
    ``target_pose`` places a scene's tool."""
    start_noise: NonNegativeFloat = 0.0
    """The most that a simulated joint starts from ``home``."""
    insertion: InsertionSpec | None = None

    @model_validator(mode="after")
    def _check_insertion(self) -> "TaskSpec":
        if (self.kind == "insert") != (self.insertion is not None):
            raise ValueError("insertion and kind: insert go together. Give both, or neither")
        return self
