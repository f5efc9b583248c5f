"""What ``vision train`` does, as a file that people edit."""

from typing import Annotated, Literal, Self

from PIL import ImageColor
from pydantic import Field, model_validator

from nextstate.core.schema import Schema

BACKBONE = "timm/resnet18.a1_in1k"

Strength = Annotated[float, Field(ge=0, le=2)]
MethodName = Literal[
    "backgrounds", "self_training", "dann", "mmd", "autoencoder", "contrastive", "rcan", "graspgan"
]


class Randomisation(Schema):
    """How far each part of a render varies. 0 turns it off."""

    textures: Strength = 1.0
    lights: Strength = 1.0
    backgrounds: Strength = 1.0
    distractors: Strength = 1.0
    occlusion: Strength = 1.0
    camera: Strength = 1.0


PLAIN = Randomisation(**dict.fromkeys(Randomisation.model_fields, 0.0))


class Recipe(Schema):
    """Every field has a default."""

    distance: tuple[float, float] = (0.3, 1.5)  # m from the camera
    colour: str | None = None  # a name or #rrggbb, in place of the mesh's own colours
    grey: bool = False  # for a mono camera
    steps: int = Field(2000, ge=1)
    batch: int = Field(32, ge=4, multiple_of=4)  # crops
    crop: int = Field(64, ge=32, le=256, multiple_of=16)  # pixels
    learning_rate: float = Field(4e-3, gt=0)
    rotations: int = Field(20_000, ge=100)  # among which the locator starts its search
    backbone: str = BACKBONE  # a ResNet-18 on Hugging Face, a safetensors file, or "none"
    seed: int = Field(0, ge=0)
    randomise: Randomisation = Randomisation()
    # With photographs: each method, and the weight of its loss.
    align: dict[MethodName, Annotated[float, Field(gt=0)]] = {
        "backgrounds": 1.0,
        "self_training": 1.0,
    }
    align_steps: int = Field(150, ge=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 0 < self.distance[0] <= self.distance[1]:
            raise ValueError("distance: expected the nearest and then the farthest, in m")
        if self.colour is not None:
            ImageColor.getrgb(self.colour)  # raises ValueError
        return self
