"""Translating images from one look to another, with small adversarial networks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nextstate.vision import maps
from nextstate.vision_training.alignment.method import Method, Setting, Step
from nextstate.vision_training.network import convolution, doubled


class Generator(nn.Module):
    """A U-Net from an image to three planes of the same size, which start as zeros."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([convolution(3, 16, 3, 2), convolution(16, 32, 3, 2)])
        self.bottom = nn.Sequential(convolution(32, 48, 3, 2), convolution(48, 32))
        self.up = convolution(32, 16)
        self.planes = nn.Conv2d(16, 3 * 2**2, 3, padding=1)
        for weight in self.planes.parameters():
            nn.init.zeros_(weight)

    def forward(self, images: Tensor) -> Tensor:
        """(n, 3, height, width)."""
        half = self.down[0](images.contiguous(memory_format=torch.channels_last))
        quarter = self.down[1](half)
        quarter = self.up(quarter + doubled(self.bottom(quarter)))
        return functional.pixel_shuffle(self.planes(half + doubled(quarter)), 2)


class Critic(nn.Module):
    """Judges each patch of an image, with the least-squares loss of Mao et al."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(3, 16, 4, 2, 1), nn.LeakyReLU(0.2)),
            *(nn.Conv2d(16, 32, 4, 2, 1), nn.LeakyReLU(0.2)),
            nn.Conv2d(32, 1, 3),
        )

    def contest(self, forged: Tensor, genuine: Tensor) -> Tensor:
        """One loss that teaches the critic to tell them apart, and the forger to deceive it."""
        own = self._error(genuine, 1.0) + self._error(forged.detach(), -1.0)
        self.requires_grad_(False)
        forgers = self._error(forged, 1.0)
        self.requires_grad_(True)
        return own + forgers

    def _error(self, images: Tensor, wanted: float) -> Tensor:
        verdicts: Tensor = self.layers(4 * (images - 0.5))
        return (verdicts - wanted).square().mean() / 4


class _Canonical(nn.Module):
    """The generator of RCAN, and the layer by which the network reads its image."""

    def __init__(self) -> None:
        super().__init__()
        self.generator = Generator()
        self.reader = nn.Conv2d(3, 64, maps.STRIDE, maps.STRIDE, bias=False)
        nn.init.zeros_(self.reader.weight)  # so a trained network starts unchanged

    def image(self, images: Tensor) -> Tensor:
        change: Tensor = self.generator(images)
        return maps.OUTSIDE / 255 + change

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.reader(self.generator(images))
        return features


class Rcan(Method):
    """James et al.'s randomised-to-canonical adaptation.

    The network gets each image along with its translation to a plain render of the object alone.
    Renders teach that by their known answer, and photographs through a critic.
    """

    def __init__(self, setting: Setting, weight: float) -> None:
        super().__init__(setting, weight)
        self.canonical, self.critic = _Canonical(), Critic()
        setting.scenes.canonical = True
        setting.network.side_input = self.canonical

    def loss(self, step: Step) -> Tensor:
        """The translations' errors."""
        count = len(step.real)
        translated = self.canonical.image(torch.cat([step.batch.image[:count], step.real]))
        wanted = step.batch.canonical[:count]
        error = functional.mse_loss(translated[:count], wanted)
        return self.weight * (100 * error + 0.3 * self.critic.contest(translated[count:], wanted))


class GraspGan(Method):
    """Bousmalis et al.'s refinement of renders until they pass for photographs.

    The network trains on them with the renders' labels, so the content must stay where it is.
    """

    def __init__(self, setting: Setting, weight: float) -> None:
        super().__init__(setting, weight)
        self.generator, self.critic = Generator(), Critic()
        self._changes = self._refined = torch.empty(0)

    def translate(self, images: Tensor) -> Tensor:
        """Refines half of them, so that the network does not come to depend on the generator."""
        half = len(images) // 2
        # Scaled down, it learns more slowly than its critic, and the two do not oscillate.
        self._changes = 0.1 * self.generator(images[:half])
        self._refined = images[:half] + self._changes
        return torch.cat([self._refined.detach().clamp(0, 1), images[half:]])

    def loss(self, step: Step) -> Tensor:
        """The critic's, and the pairwise squared error: tones may shift, and edges may not."""
        content = self._changes.var((2, 3)).mean()
        return self.weight * (self.critic.contest(self._refined, step.real) + 30 * content)
