"""Cameras, and the objects that they find."""

import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from nextstate.core.schema import Schema
from nextstate.robot.spec.base import TOPIC

_COMPRESSED = "/compressed"  # image_transport's suffix

_Metres = Annotated[float, Field(ge=-20.0, le=20.0)]
_Angle = Annotated[float, Field(ge=-6.3, le=6.3)]


class CameraSpec(Schema):
    """Its pose is that of the optical frame: x right, y down and z forward."""

    name: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """Of letters, digits and ``_``."""
    camera_info: str = Field(min_length=1)
    """ROS's calibration YAML, absolute or relative to this file."""
    link: str | None = None
    """The link that it is fixed to, in whose frame it is placed. By default the room."""
    position: tuple[_Metres, _Metres, _Metres]
    """Of its optical centre."""
    rpy: tuple[_Angle, _Angle, _Angle] | None = None
    """Roll, pitch and yaw, as in a URDF's ``origin``."""
    orientation: tuple[float, float, float, float] | None = None
    """In place of ``rpy``, a quaternion (xyzw), as hand-eye calibration gives it."""
    look_at: tuple[_Metres, _Metres, _Metres] | None = None
    """In place of ``rpy``, a point on its axis. The frame's z then points up in the image."""
    topic: str | None = Field(None, pattern=TOPIC)
    """Of its images: ``NAME/image_raw`` by default. One that ends in ``/compressed`` carries
    ``sensor_msgs/CompressedImage``. ``camera_info`` is beside it."""
    rate: float = Field(5.0, gt=0.0, le=1000.0)
    """Images a second that a simulation renders, and the most that a bag takes."""
    record: bool = True
    """Whether bags take its images."""
    rectified: bool | None = None
    """Whether its images are, so that the projection matrix describes them. By default if the
    topic has the word ``rect`` in it."""
    repeats: bool = False
    """Whether its driver may give the very same image of a still scene, as a video stream or a
    simulator without noise does. Otherwise that is a frozen camera."""

    @model_validator(mode="after")
    def _check_direction(self) -> Self:
        ways = ("rpy", "orientation", "look_at")
        if len(given := [way for way in ways if getattr(self, way)]) != 1:
            found = " and ".join(given) or "no direction"
            raise ValueError(f"it has {found}. Accepted: one of {', '.join(ways)}")
        if self.look_at == self.position:
            raise ValueError("look_at is its own position. Accepted: a point in front of it")
        if self.orientation and not 0.9 < sum(x * x for x in self.orientation) < 1.1:
            raise ValueError("orientation: accepted: a quaternion of length 1")
        return self

    @property
    def image_topic(self) -> str:
        """``topic``, or its default."""
        return self.topic or f"{self.name}/image_raw"

    @property
    def is_compressed(self) -> bool:
        """Whether that carries JPEG or PNG."""
        return self.image_topic.endswith(_COMPRESSED)

    @property
    def is_rectified(self) -> bool:
        """``rectified``, or else by the names that image_proc and drivers give such images."""
        is_named_so = bool({"rect", "rectified"} & set(re.split("[/_]", self.image_topic)))
        return is_named_so if self.rectified is None else self.rectified

    @property
    def info_topic(self) -> str:
        """Where image_transport looks for the calibration."""
        folder, slash, _ = self.image_topic.removesuffix(_COMPRESSED).rpartition("/")
        return f"{folder}{slash}camera_info"

    @property
    def frame_id(self) -> str:
        """Of its simulated messages."""
        return f"{self.name}_optical_frame"


class FinderSpec(Schema):
    """How an object's pose comes from images."""

    camera: str
    """The name of the camera."""
    model: str = Field(min_length=1)
    """A folder from ``vision train``, an ONNX file, ``file.py:function`` or ``module:function``.
    Paths are absolute or relative to this file."""
    min_confidence: float | None = Field(None, ge=0.0, le=1.0)
    """Below it the object counts as absent. By default the model's own, or else 0.5."""
