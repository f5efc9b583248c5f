"""Vyas et al.'s SOAP: Adam, along the principal axes of each convolution's gradients.

A layer's inputs are strongly correlated, which Adam cannot undo one weight at a time. In the few
steps that a processor has time for, this learns much more.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

_MOMENTUM, _MEMORY, _AXES_MEMORY = 0.9, 0.98, 0.95
_SAMPLE_EVERY, _TURN_EVERY = 3, 21  # steps, between updates of the covariances and of their axes
_WARM_UP = 15  # steps
_VECTOR_RATE = 3.0  # biases and scales are larger than a convolution's weights
_DECAY = 0.02


def minimise(
    loss: Callable[[], Tensor], weights: Iterable[Tensor], steps: int, rate: float
) -> float:
    """``loss`` draws a batch of its own on each call. Returns its mean over the last tenth."""
    states, losses = [_State(weight) for weight in weights if weight.requires_grad], []
    for count in range(steps):
        for state in states:
            state.weight.grad = None
        if not (value := loss()).isfinite():
            return float("nan")
        torch.autograd.backward(value)
        share = min((count + 1) / _WARM_UP, 1.0, 1.4 * (1 - count / steps))
        with torch.no_grad():
            for state in states:
                state.step(count, share * rate)
        losses.append(value.detach())
    return float(torch.stack(losses[-max(steps // 10, 1) :]).mean())


class _State:
    """For one weight. A convolution's is taken as (outputs, taps, inputs); others get Adam."""

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight
        flat = _flat(weight.detach())
        self._mean, self._square = torch.zeros_like(flat), torch.zeros_like(flat)
        self._covariances = [flat.new_zeros(n, n) for n in flat.shape if weight.dim() == 4]
        self._axes: list[Tensor] = []

    def step(self, count: int, rate: float) -> None:
        if self.weight.grad is None:
            return
        weight, gradient = self.weight, _flat(self.weight.grad)
        early = count < _WARM_UP
        if early or count % _SAMPLE_EVERY == 0:
            for side, covariance in enumerate(self._covariances):
                rows = gradient.transpose(0, side).flatten(1)
                covariance.addmm_(rows, rows.T, beta=_AXES_MEMORY)
        if count % (_SAMPLE_EVERY if early else _TURN_EVERY) == 0:
            mean = self._turned(self._mean, back=True)
            self._axes = [_principal_axes(each) for each in self._covariances]
            self._mean = self._turned(mean)
        gradient = self._turned(gradient)
        self._mean.lerp_(gradient, 1 - _MOMENTUM)
        self._square.mul_(_MEMORY).addcmul_(gradient, gradient, value=1 - _MEMORY)
        change = self._turned(self._mean / self._square.sqrt().add_(1e-9), back=True)
        if weight.dim() == 4:
            change = change.unflatten(1, weight.shape[2:]).permute(0, 3, 1, 2)
        rate *= _VECTOR_RATE if weight.dim() == 1 else 1.0
        unbiased = (1 - _MEMORY ** (count + 1)) ** 0.5 / (1 - _MOMENTUM ** (count + 1))
        weight.mul_(1 - rate * _DECAY).sub_(change, alpha=rate * unbiased)

    def _turned(self, x: Tensor, back: bool = False) -> Tensor:
        if not self._axes:
            return x
        outputs, taps, inputs = (axes.T if back else axes for axes in self._axes)
        return taps.T @ (outputs.T @ x.flatten(1)).view(x.shape) @ inputs


def _flat(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).flatten(1, 2) if x.dim() == 4 else x


def _principal_axes(covariance: Tensor) -> Tensor:
    """As columns, in order of variance, so that each goes on with much the same statistics."""
    scaled = covariance / (covariance.trace() + 1e-30)
    scaled.diagonal().add_(1e-7)
    axes: Tensor = torch.linalg.eigh(scaled)[1]
    return axes
