"""The scene file: what stands around a robot. Its frame is the description's root, with z up."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field, PositiveFloat, field_validator, model_validator

from nextstate.core import schema
from nextstate.core.arrays import Array
from nextstate.robot.spec.base import TOPIC
from nextstate.robot.spec.camera import CameraSpec, FinderSpec

FORMAT_VERSION = 2
LARGEST = 20.0  # m; no arm reaches as far, so more is a length in another unit
UNSEEN = 1000.0  # s, the age of a pose that has never been published, or is older still
FRICTION, MOST_FRICTION = 0.5, 5.0
PLANE, FLOOR, TOOL = "mounting_plane", "floor", "scene_tool"
_CAMERA_AGE = 1.0  # s; a pose is two images old when the next comes, and one may be missed
_SHAPES = ("box", "cylinder", "sphere", "mesh")


def _check_metres(value: float) -> float:
    if abs(value) > LARGEST:
        raise ValueError(f"accepted: metres, up to {LARGEST:g}")
    return value


def _check_positive(value: float) -> float:
    if value <= 0:
        raise ValueError("accepted: a length over 0")
    return value


def _check_radians(value: float) -> float:
    if abs(value) > 6.3:
        raise ValueError("accepted: radians, up to a turn")
    return value


def _check_colour(name: str) -> str:
    from PIL import ImageColor

    try:
        ImageColor.getrgb(name)
    except ValueError:
        raise ValueError("accepted: a colour's name, or '#rrggbb' in quotes") from None
    return name


_Metres = Annotated[float, AfterValidator(_check_metres)]
_Length = Annotated[_Metres, AfterValidator(_check_positive)]
_Angle = Annotated[float, AfterValidator(_check_radians)]


_Point = tuple[_Metres, _Metres, _Metres]
_Angles = tuple[_Angle, _Angle, _Angle]


def _require_one(part: "Part", fields: tuple[str, ...], or_none: bool = False) -> None:
    given = [field for field in fields if getattr(part, field)]
    if len(given) > 1 or not (given or or_none):
        found = " and ".join(given) or "no shape"
        raise ValueError(f"it has {found}. Accepted: one of {', '.join(fields)}")


class Part(schema.Schema):
    """A convex piece: exactly one of ``box``, ``cylinder``, ``sphere`` and ``mesh``."""

    box: tuple[_Length, _Length, _Length] | None = None
    """The whole lengths of its sides, up to 20 m."""
    cylinder: tuple[_Length, _Length] | None = None
    """Its radius, and its length along z."""
    sphere: _Length | None = None
    """Its radius."""
    mesh: str | None = Field(None, min_length=1)
    """An OBJ or STL file in metres, absolute or relative to this file. Its convex hull counts."""
    position: _Point = (0.0, 0.0, 0.0)
    """Of its centre, or of a mesh's origin."""
    rpy: _Angles = (0.0, 0.0, 0.0)
    """Roll, pitch and yaw, as in a URDF's ``origin``."""

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        _require_one(self, _SHAPES)
        return self


class Body(Part):
    """One piece, or several in its own frame."""

    parts: tuple[Part, ...] = ()
    """In place of one shape, for what is not convex."""
    visual: str | None = None
    """A mesh file in metres to draw in place of the parts."""
    colour: Annotated[str, AfterValidator(_check_colour)] | None = None
    """What cameras see, in place of its mesh's own colours: a name, or ``'#rrggbb'``."""
    mass: PositiveFloat | None = None
    """In kg. An object without one is fixed."""
    center_of_mass: _Point | None = None
    """By default that of the parts, filled evenly."""
    inertia: tuple[float, float, float, float, float, float] | None = None
    """xx, xy, xz, yy, yz and zz about that centre, in kg m². By default likewise."""
    friction: float = Field(FRICTION, ge=0.0, le=MOST_FRICTION)
    """The coefficient of sliding friction. Between two bodies, the lesser counts."""

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        _require_one(self, (*_SHAPES, "parts"), or_none=isinstance(self, ToolSpec))
        return self

    @model_validator(mode="after")
    def _check_mass(self) -> Self:
        for field in ("center_of_mass", "inertia"):
            if self.mass is None and getattr(self, field) is not None:
                raise ValueError(f"{field} needs a mass")
        if self.inertia is not None:
            least, middle, most = np.linalg.eigvalsh(self.inertia_matrix)
            if least <= 0 or most > 1.01 * (least + middle):  # with room for rounding
                raise ValueError(
                    "no body has this inertia. Accepted: xx, xy, xz, yy, yz, zz with principal "
                    "moments over 0, and none over the sum of the others"
                )
        return self

    @property
    def inertia_matrix(self) -> Array:
        """``inertia`` with shape (3, 3)."""
        return np.array(self.inertia or (0.0,) * 6)[[[0, 1, 2], [1, 3, 4], [2, 4, 5]]]

    @property
    def pieces(self) -> tuple[Part, ...]:
        """Its convex pieces, in its own frame."""
        shape = {field: getattr(self, field) for field in _SHAPES}
        return self.parts or ((Part(**shape),) if any(shape.values()) else ())


class SceneObject(Body):
    """An obstacle, a surface to work on, or something that moves freely."""

    name: str = Field(min_length=1)
    """For messages and ``ignore``."""
    touch: bool | None = None
    """Whether the tool is meant to touch it. By default only an object with a mass is."""
    tolerance: _Length = 0.01
    """How far from its believed pose it may be met, in m."""
    topic: str | None = Field(None, pattern=TOPIC)
    """Where its pose is published, as ``geometry_msgs/PoseStamped``."""
    max_age: float = Field(0.5, gt=0.0, le=600.0)
    """A policy that observes its pose is stopped when that is older, in s. With ``found_by``
    the default is 1."""
    found_by: FinderSpec | None = None
    """The camera and the model that give its pose. ``topic`` is then ``NAME/pose`` by default."""

    @model_validator(mode="before")
    @classmethod
    def _default_for_camera(cls, data: Any) -> Any:
        if not (isinstance(data, Mapping) and data.get("found_by")):
            return data
        name = re.sub(r"^(?=\d)|\W", "_", str(data.get("name")), flags=re.ASCII)
        return {"max_age": _CAMERA_AGE, **data, "topic": data.get("topic") or f"{name}/pose"}

    @model_validator(mode="after")
    def _check_position(self) -> Self:
        """Meshes and parts may lie in the room's frame already."""
        if not (self.mesh or self.parts or "position" in self.model_fields_set):
            raise ValueError("position is missing. Accepted: x, y and z of its centre, in m")
        return self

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
    """What stands around the robot."""
    tool: ToolSpec | None = None
    """What the arm carries. It becomes the link ``scene_tool``."""
    cameras: tuple[CameraSpec, ...] = ()
    """Fixed in the room, or on a link."""
    ignore: tuple[tuple[str, str], ...] = ()
    """Pairs that are not checked, and pass through each other in simulation. Each name is a link,
    an object, ``scene_tool``, ``mounting_plane`` or ``floor``."""

    @property
    def has_surfaces(self) -> bool:
        """Whether the tool is meant to touch anything."""
        return any(each.is_touched for each in self.objects)

    @field_validator("objects")
    @classmethod
    def _check_names(cls, objects: tuple[SceneObject, ...]) -> tuple[SceneObject, ...]:
        for field in ("name", "topic"):
            given = [value for each in objects if (value := getattr(each, field))]
            if twice := [value for value in given if given.count(value) > 1]:
                raise ValueError(f"the {field} '{twice[0]}' is listed twice")
        if any(each.name == TOOL for each in objects):
            raise ValueError(f"'{TOOL}' is the tool's name. Choose another")
        return objects


def load_scene(path: Path) -> SceneSpec:
    """Read and check a scene file."""
    return schema.load(SceneSpec, path)
