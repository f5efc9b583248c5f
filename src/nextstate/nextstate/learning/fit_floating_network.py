"""Training a floating robot's network on the torque that the identified simulator leaves."""

import torch

from nextstate.core.arrays import Array
from nextstate.learning.descent import minimise, training_device
from nextstate.learning.fit_network import Ensemble

_STEPS, _BATCH, _LEARNING_RATE = 600, 256, 0.02
_SPARSITY, _DECAY = 0.002, 0.01


def train_floating_network(windows: Array, efforts: Array, scale: Array, seed: int) -> Ensemble:
    """The loss is robust, since the torque that would explain a mistimed landing is huge.

    ``scale`` is the typical size of the efforts.
    """
    torch.manual_seed(seed)
    device = training_device()
    network = Ensemble(windows, 3 * scale).to(device)
    inputs, labels, unit = (
        torch.as_tensor(each, dtype=torch.float32).to(device) for each in (windows, efforts, scale)
    )
    batches = iter(torch.randint(len(windows), (_STEPS, _BATCH)).to(device))

    def loss() -> torch.Tensor:
        errors = (network.members(inputs[batch := next(batches)]) - labels[batch]) / unit
        return torch.add(errors.square().log1p().mean(), _SPARSITY * network.penalty())

    minimise(loss, network.parameters(), _STEPS, _LEARNING_RATE, _DECAY)
    return network.cpu().eval()
