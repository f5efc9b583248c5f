"""Fitting a network to examples, for the methods that learn more than a policy."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

_BATCH = 256


def training_device() -> torch.device:
    """A GPU where there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Regressor(nn.Module):
    """A multilayer perceptron on standardised inputs."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, inputs: int, outputs: int, width: int = 64) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("deviation", torch.ones(inputs))
        hidden = (nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        self.layers = nn.Sequential(*hidden, nn.Linear(width, outputs))

    def standardise(self, inputs: Tensor) -> None:
        """Take the scale of each input from examples. One that never varies keeps its own."""
        deviation = inputs.std(0)
        self.mean, self.deviation = inputs.mean(0), torch.where(deviation > 1e-6, deviation, 1.0)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.layers((inputs - self.mean) / self.deviation)
        return outputs


def fit(
    network: nn.Module,
    inputs: Tensor,
    labels: Tensor,
    updates: int,
    loss: Callable[[Tensor, Tensor], Tensor] = nn.functional.mse_loss,
    decay: float = 0.0,
) -> float:
    """Train in place, and give the loss over the last tenth of the updates."""
    home, device = next(network.parameters()).device, training_device()
    inputs, labels = inputs.to(device), labels.to(device)
    weights: Iterable[Tensor] = network.to(device).parameters()
    optimiser = torch.optim.AdamW(weights, 5e-3, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
    errors = []
    for chosen in torch.randint(len(inputs), (updates, _BATCH)).to(device):
        error = loss(network(inputs[chosen]), labels[chosen])
        optimiser.zero_grad()
        error.backward()
        optimiser.step()
        schedule.step()
        errors.append(error.detach())
    network.to(home)
    return float(torch.stack(errors[-max(updates // 10, 1) :]).mean())
