"""Training a floating robot's network on the torque that the identified simulator leaves."""

import torch

from nextstate.core.arrays import Array
from nextstate.learning.fit_network import Ensemble

_STEPS, _BATCH, _LEARNING_RATE = 600, 256, 0.02
_SPARSITY, _DECAY = 0.002, 0.01


def train_floating_network(windows: Array, efforts: Array, scale: Array, seed: int) -> Ensemble:
    """The loss is robust, since the torque that would explain a mistimed landing is huge.

    ``scale`` is the typical size of the efforts.
    """
    torch.manual_seed(seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = Ensemble(windows, 3 * scale).to(device)
    inputs, labels, unit = (
        torch.as_tensor(each, dtype=torch.float32).to(device) for each in (windows, efforts, scale)
    )
    optimizer = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, weight_decay=_DECAY)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEPS)
    for batch in torch.randint(len(windows), (_STEPS, _BATCH)).to(device):
        errors = (network.members(inputs[batch]) - labels[batch]) / unit
        optimizer.zero_grad()
        (errors.square().log1p().mean() + _SPARSITY * network.penalty()).backward()
        optimizer.step()
        schedule.step()
    return network.cpu().eval()
