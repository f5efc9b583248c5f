"""What an alignment method may change in a training step."""

from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from nextstate.vision_training.labels import Example
from nextstate.vision_training.loss import Batch
from nextstate.vision_training.network import PoseNetwork
from nextstate.vision_training.photos import Photos
from nextstate.vision_training.scenes import Scenes


class Setting(NamedTuple):
    """What methods work on."""

    network: PoseNetwork
    scenes: Scenes
    photos: Photos


class Step(NamedTuple):
    """One batch, as far as it has got."""

    batch: Batch  # its images are those that the network saw
    real: Tensor  # crops of photographs
    features: Tensor  # of the batch
    real_features: Tensor  # empty unless a method ``compares_features``
    progress: float  # from 0 to 1


class Method(nn.Module):
    """By itself it changes nothing. Its parameters are trained along with the network's."""

    compares_features: ClassVar[bool] = False

    def __init__(self, setting: Setting, weight: float) -> None:
        super().__init__()
        self.setting, self.weight = setting, weight

    def examples(self, batch: int) -> list[Example]:
        """Labelled crops to take the place of some of a batch's renders."""
        return []

    def translate(self, images: Tensor) -> Tensor:
        """What the network sees in place of the renders."""
        return images

    def loss(self, step: Step) -> Tensor:
        """What is added to the pose loss."""
        return step.features.new_zeros(())
