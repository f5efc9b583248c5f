"""The scene file: what stands around a robot. Its frame is the description's root, with z up."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, PositiveFloat, field_validator

from nextstate.core import schema
from nextstate.robot.spec.base import TOPIC

FORMAT_VERSION = 1
_LARGEST = 20.0  # m; no arm reaches as far, so more is a length in another unit


def _check_metres(value: float) -> float:
    if abs(value) > _LARGEST:
        raise ValueError(f"accepted: metres, up to {_LARGEST:g}")
    return value


def _check_positive(value: float) -> float:
    if value <= 0:
        raise ValueError("accepted: a length over 0")
    return value


def _check_radians(value: float) -> float:
    if abs(value) > 6.3:
        raise ValueError("accepted: radians, up to a turn")
    return value


_Metres = Annotated[float, AfterValidator(_check_metres)]
_Length = Annotated[_Metres, AfterValidator(_check_positive)]
_Angle = Annotated[float, AfterValidator(_check_radians)]


_Point = tuple[_Metres, _Metres, _Metres]
_Angles = tuple[_Angle, _Angle, _Angle]


class Part(schema.Schema):
    """A convex piece: exactly one of ``box``, ``cylinder``, ``sphere`` and ``mesh``."""

    box: tuple[_Length, _Length, _Length] | None = None
    """The whole lengths of its sides, up to 20 m."""
    cylinder: tuple[_Length, _Length] | None = None
    """Its radius, and its length along z."""
    sphere: _Length | None = None
    """Its radius."""
    mesh: str | None = None
    """An OBJ or STL file in metres, absolute or relative to this file. Its convex hull counts."""
    position: _Point = (0.0, 0.0, 0.0)
    """Of its centre, or of a mesh's origin."""
    rpy: _Angles = (0.0, 0.0, 0.0)
    """Roll, pitch and yaw, as in a URDF's ``origin``."""


class Body(Part):
    """One piece, or several in its own frame."""

    parts: tuple[Part, ...] = ()
    """In place of one shape, for what is not convex."""
    visual: str | None = None
    """A mesh file in metres to draw in place of the parts."""
    mass: PositiveFloat | None = None
    """In kg. An object without one is fixed."""
    center_of_mass: _Point | None = None
    """By default that of the parts, filled evenly."""
    inertia: tuple[float, float, float, float, float, float] | None = None
    """xx, xy, xz, yy, yz and zz about that centre, in kg m². By default likewise."""
    friction: float = Field(0.5, ge=0.0, le=5.0)
    """The coefficient of sliding friction. Between two bodies, the lesser counts."""

    @property
    def pieces(self) -> tuple[Part, ...]:
        """Its convex pieces, in its own frame."""
        shape = self.model_dump(include={"box", "cylinder", "sphere", "mesh"})
        return self.parts or ((Part(**shape),) if any(shape.values()) else ())


class SceneObject(Body):
    """An obstacle, a surface to work on, or something that moves freely."""

    name: str
    """For messages and ``ignore``."""
    touch: bool | None = None
    """Whether the tool is meant to touch it. By default only an object with a mass is."""
    tolerance: _Length = 0.01
    """How far from its believed pose it may be met, in m."""
    topic: str | None = Field(None, pattern=TOPIC)
    """Where its pose is published, as ``geometry_msgs/PoseStamped``."""

    @property
    def is_touched(self) -> bool:
        """Whether contact with the tool is intended."""
        return self.mass is not None if self.touch is None else self.touch


class ToolSpec(Body):
    """What the arm carries and touches with. Its frame is the point at which it works."""

    link: str
    """The link that it is fixed to. ``position`` and ``rpy`` are in that link's frame."""


class SceneSpec(schema.Schema):
    """With the defaults, there is only the plane that the robot stands on."""

    format_version: Annotated[int, schema.up_to_version(FORMAT_VERSION)] = FORMAT_VERSION
    """Newer versions are refused."""
    mounting_plane: bool | None = None
    """Whether the base is bolted to an endless plane. By default it is, unless the robot hangs
    below it. For a pedestal or a table's edge, set ``false`` and add a box."""
    floor: _Metres | None = None
    """The height of a level floor, in addition to that plane."""
    objects: tuple[SceneObject, ...] = ()
    tool: ToolSpec | None = None
    ignore: tuple[tuple[str, str], ...] = ()
    """Pairs that are not checked. Each name is a link, an object, ``mounting_plane`` or
    ``floor``."""

    @field_validator("objects")
    @classmethod
    def _check_names(cls, objects: tuple[SceneObject, ...]) -> tuple[SceneObject, ...]:
        names = [each.name for each in objects]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"'{twice[0]}' is listed twice")
        return objects


def load_scene(path: Path) -> SceneSpec:
    """Read and check a scene file."""
    return schema.load(SceneSpec, path)
