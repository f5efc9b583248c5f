"""One convolutional network that both finds the object and describes a close-up of it."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from nextstate.vision import maps
from nextstate.vision_training.backbone import ResNet

_MID_GREY = 0.45
_LUMA = [0.3, 0.5, 0.2]
_GAIN = 3.0  # of the last layer, whose weights would take too many steps to grow that large
FEATURES = 128  # channels of the layer that alignment works on, at an eighth of the image's size


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    """With batch normalisation and a ReLU."""
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def doubled(features: Tensor) -> Tensor:
    """At twice the width and height."""
    return functional.interpolate(features, scale_factor=2.0)


def in_grey(images: Tensor) -> Tensor:
    """(n, 3, height, width), as a mono camera sees them."""
    return functional.conv2d(images, images.new_tensor([_LUMA] * 3)[..., None, None])


def _brightness_and_hue(images: Tensor) -> Tensor:
    """In logarithms, so that a colour is the same in light and in shade."""
    logs = (images + 0.04).log().contiguous(memory_format=torch.channels_last)
    opponents = images.new_tensor([_LUMA, [3.0, -3.0, 0.0], [-1.5, -1.5, 3.0]])
    return functional.conv2d(logs + 1, opponents[..., None, None])


class PoseNetwork(nn.Module):
    """Images (n, 3, height, width), each side a multiple of 16, to ``maps``."""

    def __init__(self, backbone: str, brightness: float = 1.0, grey: bool = False) -> None:
        """``brightness`` is the object's, from 0 to 1. A ``grey`` one ignores colours."""
        super().__init__()
        self.grey = grey
        # The early layers barely respond to detail in a dark object, so shadows are lifted.
        self.gamma = math.log(_MID_GREY) / math.log(min(max(brightness, 0.1), _MID_GREY))
        self.resnet = ResNet(stages=3)
        self.pretrained = backbone != "none"
        if self.pretrained:
            self.resnet.load(backbone)
            # Early layers that have only met photographs cannot come to rely on renders' flaws.
            for part in self._early_parts():
                part.requires_grad_(False)
        # ImageNet's features say little of a dull colour, or of just where in a cell an edge is.
        self.colours = nn.Sequential(
            convolution(3, 16, 3, 2), nn.Conv2d(16, 64, 3, 2, 1, bias=False), nn.BatchNorm2d(64)
        )
        self.from_coarse = convolution(256, FEATURES, 1)
        self.from_middle = convolution(128, FEATURES, 1)
        self.middle = convolution(FEATURES, FEATURES)
        self.to_fine = convolution(FEATURES, 64, 1)
        self.from_fine = convolution(64, 64, 1)
        self.fine = convolution(64, 96)
        self.head = nn.Conv2d(96, maps.CHANNELS, 1)
        self.side_input: nn.Module | None = None  # from the images, more of the early features
        with torch.no_grad():
            self.head.weight *= 0.3 / _GAIN
            bias = self.get_parameter("head.bias")  # most cells hold no object
            bias[maps.CENTRE], bias[maps.VISIBLE], bias[maps.OUTLINE] = -5.0, -2.5, -2.5
            bias[maps.SIZE] = -0.3
            bias.div_(_GAIN)

    def train(self, mode: bool = True) -> "PoseNetwork":
        """Frozen layers keep ImageNet's statistics too."""
        super().train(mode)
        for part in self._early_parts() if self.pretrained else ():
            part.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        """The maps."""
        return self.describe(images)[0]

    def describe(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The maps, and the features from which they come."""
        images = in_grey(images) if self.grey else images
        fine = self.resnet.early(images if self.gamma == 1 else (images + 0.01) ** self.gamma)
        fine = fine + self.colours(_brightness_and_hue(images))
        if self.side_input is not None:
            fine = fine + self.side_input(images)
        middle = self.resnet.stages[1](fine)
        coarse = self.from_coarse(self.resnet.stages[2](middle))
        features = self.middle(doubled(coarse) + self.from_middle(middle))
        fine = self.fine(doubled(self.to_fine(features)) + self.from_fine(fine))
        return _GAIN * self.head(fine), features

    def _early_parts(self) -> list[nn.Module]:
        return [self.resnet.conv1, self.resnet.bn1, self.resnet.stages[0]]


def describe_crops(network: PoseNetwork, crops: Tensor, across: int) -> tuple[Tensor, Tensor]:
    """``describe``, with the crops laid side by side in squares of ``across`` x ``across``.

    On crops alone the network would learn to lean on their edges, which whole images lack.
    """
    _, channels, size, _ = crops.shape
    tiled = crops.view(-1, across, across, channels, size, size).permute(0, 3, 1, 4, 2, 5)
    outputs = network.describe(tiled.reshape(-1, channels, across * size, across * size))

    def apart(x: Tensor) -> Tensor:
        depth, side = x.shape[1], x.shape[2] // across
        x = x.permute(0, 2, 3, 1).reshape(-1, across, side, across, side, depth).transpose(2, 3)
        return x.reshape(-1, side, side, depth).permute(0, 3, 1, 2)

    return apart(outputs[0]), apart(outputs[1])
