"""The scene file: what stands around a robot. Its frame is the description's root, with z up."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, field_validator

from nextstate.core import schema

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


class SceneObject(schema.Schema):
    """A fixed obstacle."""

    name: str
    """For messages and ``ignore``."""
    box: tuple[_Length, _Length, _Length]
    """The whole lengths of its sides, up to 20 m."""
    position: tuple[_Metres, _Metres, _Metres]
    """Of its centre."""
    rpy: tuple[_Angle, _Angle, _Angle] = (0.0, 0.0, 0.0)
    """Roll, pitch and yaw, as in a URDF's ``origin``."""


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
