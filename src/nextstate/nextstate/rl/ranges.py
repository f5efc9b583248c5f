"""The parameters that training can randomise, and the ranges from which it draws them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import yaml
from pydantic import model_validator

from nextstate.core import schema
from nextstate.core.arrays import Array
from nextstate.core.files import write_atomically
from nextstate.robot.scene.ground import HIGHEST_STEP, ROUGHEST, STEEPEST
from nextstate.robot.spec.policy import Range

FORMAT_VERSION = 1
OBJECT_POSE = ("object_x", "object_y", "object_z", "object_yaw")
OBJECT_FACTORS = ("object_friction", "object_mass")
FACTORS = ("mass", "gravity", "motor_gain", "ground_friction", *OBJECT_FACTORS)
NOISES = ("motor_noise", "position_noise", "velocity_noise", "encoder_offset")
TERRAIN = ("rough_ground", "slope", "step_height")
JOINT_GAIN = "joint_gain."  # and then a pattern of joints' names, in a parameter's name
LONGEST_DELAY = 0.3  # s

_SIGNED = ("delay", "slope", "step_height", *OBJECT_POSE)
_LARGEST = {
    **dict.fromkeys(OBJECT_POSE[:3], (1.0, "m")),
    "object_yaw": (6.3, "rad"),
    "delay": (LONGEST_DELAY, "s"),
    "rough_ground": (ROUGHEST, "m"),
    "slope": (STEEPEST, "rad"),
    "step_height": (HIGHEST_STEP, "m"),
}


class Ranges(schema.Schema):
    """Torques are those of the strongest joint. The others get theirs in proportion."""

    format_version: Annotated[int, schema.up_to_version(FORMAT_VERSION)] = FORMAT_VERSION
    mass: Range | None = None  # factor, for every link
    payload: Range | None = None  # kg
    gravity: Range | None = None  # factor
    motor_gain: Range | None = None  # factor
    joint_gain: dict[str, Range] | None = None  # a factor for each pattern, such as FR_*
    dry_friction: Range | None = None  # N m
    viscous_friction: Range | None = None  # N m s/rad
    ground_friction: Range | None = None  # factor
    rough_ground: Range | None = None  # m
    slope: Range | None = None  # rad
    step_height: Range | None = None  # m
    object_x: Range | None = None  # m; these six are for the objects that the tool touches
    object_y: Range | None = None
    object_z: Range | None = None
    object_yaw: Range | None = None  # rad
    object_friction: Range | None = None  # factor
    object_mass: Range | None = None  # factor
    delay: Range | None = None  # s; a negative one shortens an identified delay
    lag: Range | None = None  # s
    motor_noise: Range | None = None  # N m; these four are standard deviations
    position_noise: Range | None = None  # rad
    velocity_noise: Range | None = None  # rad/s
    encoder_offset: Range | None = None  # rad

    @model_validator(mode="before")
    @classmethod
    def _gather_joint_gains(cls, data: Any) -> Any:
        """A written file has a line for each parameter."""
        if not isinstance(data, dict) or "joint_gain" in data:
            return data
        own = [key for key in data if str(key).startswith(JOINT_GAIN)]
        gains = {key.removeprefix(JOINT_GAIN): data[key] for key in own}
        return {key: data[key] for key in data if key not in own} | {"joint_gain": gains or None}

    @model_validator(mode="after")
    def _check_ends(self) -> "Ranges":
        for name, (low, high) in self.given().items():
            if nominal(name) and low <= 0:
                raise ValueError(f"{name}: got {low}. Accepted: factors above zero")
            if name in _LARGEST and max(-low, high) > _LARGEST[name][0]:
                largest, unit = _LARGEST[name]
                raise ValueError(f"{name}: got {[low, high]}. Accepted: up to {largest} {unit}")
            if name not in _SIGNED and low < 0:
                raise ValueError(f"{name}: got {low}. Accepted: zero or more")
        return self

    def given(self) -> dict[str, tuple[float, float]]:
        """The ranges that are set."""
        ranges = self.model_dump(exclude_none=True, exclude={"format_version", "joint_gain"})
        return ranges | {JOINT_GAIN + key: ends for key, ends in (self.joint_gain or {}).items()}


def nominal(name: str) -> float:
    """The value that changes nothing."""
    return 1.0 if name in FACTORS or name.startswith(JOINT_GAIN) else 0.0


@dataclass(frozen=True)
class Box:
    """Ranges as arrays of shape (P,)."""

    names: tuple[str, ...]
    low: Array
    high: Array

    @classmethod
    def of(cls, ranges: Mapping[str, tuple[float, float]]) -> "Box":
        """From each parameter's two ends."""
        low, high = np.array(list(ranges.values()), dtype=float).reshape(-1, 2).T
        return cls(tuple(ranges), low, high)

    @classmethod
    def load(cls, path: Path) -> "Box":
        """Read a ranges file."""
        return cls.of(schema.load(Ranges, path).given())

    @property
    def nominal(self) -> Array:
        """The point that is nearest to the description."""
        return np.clip([nominal(name) for name in self.names], self.low, self.high)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Uniform values, shape (count, P)."""
        return rng.uniform(self.low, self.high, (count, len(self.names)))

    def scaled(self, values: Array) -> Array:
        """Values with each range mapped to [-1, 1]."""
        return (2 * values - self.low - self.high) / np.maximum(self.high - self.low, 1e-9)

    def unscaled(self, scaled: Array) -> Array:
        """The reverse of ``scaled``, kept within the ranges."""
        return np.asarray(self.low + (np.clip(scaled, -1.0, 1.0) + 1) / 2 * (self.high - self.low))

    def ends(self) -> dict[str, list[float]]:
        """Each range, to four digits."""
        pairs = zip(self.names, self.low, self.high, strict=True)
        return {name: [float(f"{end:.4g}") for end in ends] for name, *ends in pairs}

    def save(self, path: Path) -> None:
        """Write a file that a recipe can name as its ``ranges``."""
        data = {"format_version": FORMAT_VERSION, **self.ends()}
        write_atomically(path, yaml.safe_dump(data, default_flow_style=None, sort_keys=False))
