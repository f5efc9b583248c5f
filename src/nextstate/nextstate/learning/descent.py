"""The one loop by which networks are fitted."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor


def training_device() -> torch.device:
    """A GPU where there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def minimise(
    loss: Callable[[], Tensor],
    weights: Iterable[Tensor],
    steps: int,
    learning_rate: float,
    decay: float = 0.0,
    undecayed: Iterable[Tensor] = (),
) -> float:
    """AdamW on a cosine schedule. ``loss`` draws a batch of its own on each call.

    Returns its mean over the last tenth of the steps.
    """
    groups: list[dict[str, Any]] = [{"params": list(weights)}]
    groups.append({"params": list(undecayed), "weight_decay": 0.0})
    optimizer = torch.optim.AdamW(groups, learning_rate, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        torch.autograd.backward(value := loss())
        optimizer.step()
        schedule.step()
        losses.append(value.detach())
    return float(torch.stack(losses[-max(steps // 10, 1) :]).mean())
