"""What a real camera does to an image, at random."""

import torch
from torch import Tensor
from torch.nn import functional

_REACH = 3  # pixels, of a blur


def degrade(images: Tensor, strength: float) -> Tensor:
    """Blur, shake, sharpening, exposure, white balance and noise, on (n, 3, size, size)."""
    if not strength:
        return images.clamp(0, 1)
    count = len(images)

    def normal(deviation: float, channels: int = 1) -> Tensor:
        return strength * deviation * torch.randn(count, channels, 1, 1, device=images.device)

    # A crop that was scaled down from many pixels has lost most of its blur and noise.
    flawed = 0.15 + 0.85 * torch.rand_like(normal(0)).square()
    shake = 0.3 * normal(1.0).square().clamp(max=4)
    images = _blur(images, 0.25 + flawed * normal(0.4).abs(), flawed * shake)
    soft = _blur(images, torch.ones_like(normal(0)), normal(0))
    grey, soft_grey = images.mean(1, keepdim=True), soft.mean(1, keepdim=True)
    # Cameras and JPEG keep colour at a lower resolution than brightness, and sharpen the latter.
    colour = torch.lerp(images - grey, soft - soft_grey, flawed * normal(0.8).abs().clamp(max=1))
    grey = grey + normal(0.7).clamp(min=0) * (grey - soft_grey)
    images = (grey + colour * normal(0.15).exp()) * (normal(0.2) + normal(0.04, 3)).exp()
    # Glare and the shadows of other things make the exposure uneven.
    uneven = normal(0.22, 16).view(count, 1, 4, 4) * torch.rand_like(normal(0))
    images = images * functional.interpolate(uneven.exp(), images.shape[2:], mode="bilinear")
    images = ((images + normal(0.01)).clamp(1e-4, 1).log() * normal(0.12).exp()).exp()
    noise = torch.randn_like(grey) * normal(0.012) + torch.randn_like(images) * normal(0.008)
    return (images + flawed * noise).clamp(0, 1)


def _blur(images: Tensor, defocus: Tensor, shake: Tensor) -> Tensor:
    """A Gaussian of deviation ``defocus`` pixels, drawn out by ``shake`` in a random direction."""
    steps = torch.arange(-_REACH, _REACH + 1.0, device=images.device)
    angle = torch.pi * torch.rand_like(defocus)
    along = steps * angle.cos() + steps[:, None] * angle.sin()
    across = steps[:, None] * angle.cos() - steps * angle.sin()
    spread = (along / (defocus + shake)).square() + (across / defocus).square()
    kernels = torch.exp(-spread.clamp(max=40) / 2)  # any smaller would be denormal, and slow
    kernels = kernels / kernels.sum((2, 3), keepdim=True)
    padded = functional.pad(images, [_REACH] * 4, "replicate").transpose(0, 1)
    return functional.conv2d(padded, kernels, groups=len(images)).transpose(0, 1)
