"""The effects of a gap on cameras, and on what they see."""

from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat

from nextstate.core.errors import InputError
from nextstate.robot.cameras import mounts_of
from nextstate.robot.description.bodies import frame_of
from nextstate.robot.spec.scene_file import Part
from nextstate.sim.gaps.conditions import LONGEST_DELAY, CameraErrors, Conditions, Look, Point
from nextstate.sim.gaps.effect import Effect

ROOM = "room"  # the walls, the floor and the mounting plane


class CameraError(Effect):
    """Errors of a camera, or without a name of all. Its ``camera_info`` tells of none."""

    kind: Literal["camera"] = "camera"
    name: str | None = None
    noise: float = Field(0.0, ge=0.0, le=1.0)  # a standard deviation, where white is 1
    blur: float = Field(0.0, ge=0.0, le=50.0)  # likewise, in pixels
    exposure: float = Field(1.0, ge=0.0)  # times the brightness
    zoom: PositiveFloat = 1.0  # times the focal length
    distortion: list[float] = Field([], max_length=8)  # added to camera_info's coefficients
    shift: Point = (0.0, 0.0, 0.0)  # m along its own axes
    rpy: Point = (0.0, 0.0, 0.0)  # rad about them
    delay: float = Field(0.0, ge=0.0, le=LONGEST_DELAY)  # s from exposure to arrival
    loss: float = Field(0.0, ge=0.0, le=1.0)  # the share of images that never arrive

    def apply(self, now: Conditions) -> None:
        names = _camera_names(now, self.kind)
        if self.name not in (None, *names):
            raise InputError(f"name: no camera '{self.name}'. Accepted: {', '.join(names)}")
        move = frame_of(Part.model_construct(position=self.shift, rpy=self.rpy))
        for name in [self.name] if self.name else names:
            errors = now.camera_errors.setdefault(name, CameraErrors())
            errors.noise = float(np.hypot(errors.noise, self.noise))
            errors.blur = float(np.hypot(errors.blur, self.blur))
            errors.exposure *= self.exposure
            errors.zoom *= self.zoom
            errors.distortion[: len(self.distortion)] += self.distortion
            errors.move = errors.move @ move
            errors.delay += self.delay
            errors.loss = 1 - (1 - errors.loss) * (1 - self.loss)


class Appearance(Effect):
    """Textures and a light that no model was trained on, drawn for each run."""

    kind: Literal["appearance"] = "appearance"
    textures: bool | list[str] = False  # true is the room, and the objects that no camera finds
    light: bool = False

    def apply(self, now: Conditions) -> None:
        _camera_names(now, self.kind)
        objects = now.robot.surroundings.objects
        if isinstance(self.textures, list):
            named, known = self.textures, [ROOM, *(each.name for each in objects)]
            if unknown := [name for name in named if name not in known]:
                raise InputError(f"textures: no '{unknown[0]}'. Accepted: {', '.join(known)}")
        else:
            named = [ROOM, *(each.name for each in objects if not each.found_by)] * self.textures
        now.look = Look(now.look.textured | set(named), now.look.relit or self.light)


def _camera_names(now: Conditions, kind: str) -> list[str]:
    if not (names := [mount.spec.name for mount in mounts_of(now.robot)]):
        raise InputError(f"kind: '{kind}' needs a camera, and the robot and its scene have none")
    return names
