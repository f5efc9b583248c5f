"""Linear layers with ELUs between, differentiated by hand.

At the size of a policy, recording and walking torch's graph takes as long as the arithmetic.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


class Perceptron:
    """Works on the modules' own weights. Call it with torch's gradients turned off."""

    def __init__(self, modules: Sequence[Any]) -> None:
        self._layers = [(each.weight, each.bias) for each in modules[::2]]
        self._inputs: list[Tensor] = []

    @staticmethod
    def fits(modules: Sequence[nn.Module]) -> bool:
        """Whether these are such layers."""
        return [type(each) for each in modules] == [nn.Linear, nn.ELU] * (len(modules) // 2) + [
            nn.Linear
        ]

    def forward(self, values: Tensor) -> Tensor:
        """From shape (N, inputs) to (N, outputs)."""
        self._inputs = []
        for weight, bias in self._layers:
            self._inputs.append(nn.functional.elu_(values) if self._inputs else values)
            values = nn.functional.linear(values, weight, bias)
        return values

    def backward(self, slope: Tensor) -> Tensor:
        """From the loss's gradient by the last outputs, set the weights'.

        Gives that by the inputs, if they ask for one.
        """
        for index in reversed(range(len(self._layers))):
            (weight, bias), given = self._layers[index], self._inputs[index]
            if weight.requires_grad:
                weight.grad = slope.T @ given
            if bias.requires_grad:
                bias.grad = slope.sum(0)
            if index or given.requires_grad:
                slope = slope @ weight
            if index:  # an ELU's slope follows from its result
                slope = torch.ops.aten.elu_backward(slope, 1, 1, 1, True, given)
        return slope
