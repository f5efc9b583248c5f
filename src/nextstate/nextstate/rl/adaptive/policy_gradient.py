"""Policy gradients from mirrored episodes. They need no critic, which a new robot would fool."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from nextstate.rl.adaptive.episodes import Episodes

_ITERATIONS = 10  # of conjugate gradients
_DAMPING = 100.0  # ticks of evidence that a direction needs before it is trusted by half


def advantages(episodes: Episodes, discount: float) -> Tensor:
    """By how much each tick's return beats that of its mirror image, shape (N, T).

    The mirror images are the second half. A tick that was lost counts as the worst, so that being
    stopped never pays.
    """
    worst = episodes.rewards.min().clamp(max=0.0)
    returns = torch.where(episodes.valid, episodes.rewards, worst)
    for tick in reversed(range(returns.shape[1] - 1)):
        returns[:, tick] += discount * returns[:, tick + 1]
    return (returns - returns.roll(len(returns) // 2, 0)) * episodes.valid


def standardised(advantage: Tensor) -> Tensor:
    """Along the last axis, with the few large ones cut off."""
    size = advantage.abs().mean(-1, keepdim=True)
    return (advantage / (size + 1e-8)).clamp(-3.0, 3.0)


def natural_step(
    act: Callable[[], Tensor], weights: Sequence[Tensor], pull: Tensor, distance: float
) -> None:
    """Move the weights along the natural gradient, until the actions differ by ``distance`` rms.

    ``act`` gives the mean actions (n, A), and ``pull`` is each one's noise times its advantage.
    """
    action = act()
    probe = torch.zeros_like(action, requires_grad=True)
    transposed = _flat(torch.autograd.grad(action, weights, probe, create_graph=True))

    def forward(step: Tensor) -> Tensor:
        return torch.autograd.grad(transposed, probe, step, retain_graph=True)[0]

    def backward(change: Tensor) -> Tensor:
        return _flat(torch.autograd.grad(action, weights, change, retain_graph=True))

    residual = direction = backward(pull)
    step = torch.zeros_like(residual)
    for _ in range(_ITERATIONS):
        if (left := residual @ residual) < 1e-12:
            break
        curved = backward(forward(direction)) + _DAMPING * direction
        length = left / (direction @ curved)
        step, residual = step + length * direction, residual - length * curved
        direction = residual + residual @ residual / left * direction
    step *= distance / (forward(step).square().mean().sqrt() + 1e-12)
    for weight, change in zip(weights, step.split([w.numel() for w in weights]), strict=True):
        weight.data += change.view_as(weight)


def _flat(parts: Sequence[Tensor]) -> Tensor:
    return torch.cat([each.flatten() for each in parts])
