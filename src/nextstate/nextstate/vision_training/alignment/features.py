"""Making the network's features the same for renders and for photographs."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nextstate.vision_training import sensor
from nextstate.vision_training.alignment.method import Method, Setting, Step
from nextstate.vision_training.network import FEATURES, convolution, describe_crops


class Dann(Method):
    """Ganin et al.'s domain-adversarial training: the features learn to defeat a classifier."""

    compares_features = True

    def __init__(self, setting: Setting, weight: float) -> None:
        super().__init__(setting, weight)
        self.classifier = nn.Sequential(nn.Conv2d(FEATURES, 64, 1), nn.ReLU(), nn.Conv2d(64, 1, 1))

    def loss(self, step: Step) -> Tensor:
        """The classifier's, whose gradient reaches the features reversed."""
        strength = self.weight * min(3 * step.progress, 1.0)  # once the classifier knows something
        rendered, real = (
            self.classifier(_reverse_gradient(features, strength))
            for features in (step.features, step.real_features)
        )
        return (functional.softplus(rendered).mean() + functional.softplus(-real).mean()) / 2


class Mmd(Method):
    """Long et al.'s maximum mean discrepancy, with Gaussian kernels of several widths."""

    compares_features = True

    def loss(self, step: Step) -> Tensor:
        """The unbiased estimate of its square."""
        both = torch.cat([_pooled(step.features), _pooled(step.real_features)])
        squares = (both[:, None] - both).square().sum(-1)
        squares = squares / squares.detach().median().clamp(min=1e-9)
        kernel = torch.stack([torch.exp(-squares / width) for width in (0.25, 1.0, 4.0)]).sum(0)
        n = len(step.features)
        within = _mean_off_diagonal(kernel[:n, :n]) + _mean_off_diagonal(kernel[n:, n:])
        return self.weight * (within - 2 * kernel[:n, n:].mean())


class Autoencoder(Method):
    """One decoder must rebuild both kinds of image from the features."""

    compares_features = True

    def __init__(self, setting: Setting, weight: float) -> None:
        super().__init__(setting, weight)
        self.decoder = nn.Sequential(
            convolution(FEATURES, 64, 1), nn.Conv2d(64, 3 * 4**2, 3, padding=1), nn.PixelShuffle(4)
        )

    def loss(self, step: Step) -> Tensor:
        """The error of the rebuilt images, which are half the size."""
        images = functional.avg_pool2d(torch.cat([step.batch.image, step.real]), 2)
        rebuilt = 0.5 + 0.3 * self.decoder(torch.cat([step.features, step.real_features]))
        return 5 * self.weight * functional.l1_loss(rebuilt, images)


class Contrastive(Method):
    """SimCLR's loss: through another camera, a crop must still be told from all the others."""

    compares_features = True

    def __init__(self, setting: Setting, weight: float) -> None:
        super().__init__(setting, weight)
        self.projection = nn.Sequential(
            nn.Linear(FEATURES, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, 64)
        )

    def loss(self, step: Step) -> Tensor:
        """Over as many renders as photographs, in one latent space."""
        half = len(step.real) // 2
        crops = torch.cat([step.batch.image[:half], step.real[:half]])
        _, again = describe_crops(self.setting.network, sensor.degrade(crops, 1.0), 2)
        features = torch.cat([step.features[:half], step.real_features[:half]])
        first, second = (
            functional.normalize(self.projection(_pooled(f))) for f in (features, again)
        )
        similarity, same = first @ second.T / 0.2, torch.arange(len(crops), device=crops.device)
        both_ways = functional.cross_entropy(similarity, same) + functional.cross_entropy(
            similarity.T, same
        )
        return 0.15 * self.weight * both_ways


def _reverse_gradient(x: Tensor, strength: float) -> Tensor:
    """The same values, whose gradient is multiplied by ``-strength``."""
    return x.detach() - strength * (x - x.detach())


def _pooled(features: Tensor) -> Tensor:
    return features.mean((2, 3))


def _mean_off_diagonal(square: Tensor) -> Tensor:
    return (square.sum() - square.trace()) / (len(square) * (len(square) - 1))
