"""Fitting a network to examples, for the methods that learn more than a policy."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from nextstate.learning.descent import minimise, training_device

_BATCH, _LEARNING_RATE = 256, 5e-3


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
    batches = iter(torch.randint(len(inputs), (updates, _BATCH)).to(device))

    def batch_loss() -> Tensor:
        return loss(network(inputs[batch := next(batches)]), labels[batch])

    error = minimise(batch_loss, network.to(device).parameters(), updates, _LEARNING_RATE, decay)
    network.to(home)
    return error
