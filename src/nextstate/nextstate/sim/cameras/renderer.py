"""What an engine's renderer takes and gives."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from nextstate.core.arrays import Array
from nextstate.vision.images import Rgb

NEAR, FAR = 0.01, 200.0  # m from a camera, between which things are drawn


@dataclass(frozen=True)
class Piece:
    """Triangles with a texture, which is the only kind of colour that both renderers show."""

    name: str  # of its link or object
    body: int  # which of a picture's frames it moves with
    corners: Array  # (triangles, 3, 3), anticlockwise from outside
    normals: Array  # the same shape
    uv: Array  # (triangles, 3, 2): rightward and upward in the texture, which repeats
    texture: Rgb


class Light(NamedTuple):
    """One distant lamp, and light from all around."""

    direction: tuple[float, float, float] = (0.3, -0.4, 0.87)  # towards it
    colour: tuple[float, float, float] = (1.0, 1.0, 1.0)
    direct: float = 0.5
    ambient: float = 0.55


class Pinhole(NamedTuple):
    """A view with square pixels and its axis in the middle."""

    width: int
    height: int
    focal: float  # pixels


class Renderer(Protocol):
    """Draws without a display or a GPU."""

    def render(self, frames: Array, eye: Array, view: Pinhole) -> Rgb:
        """For the bodies' frames, shape (B, 4, 4), from an optical frame."""

    def close(self) -> None:
        """Release what it holds."""
