"""Training one network on the torque that an engine lacks."""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch

from nextstate.control.network import Coverage, Network
from nextstate.core.arrays import Array
from nextstate.learning.descent import minimise
from nextstate.learning.fit_network import Ensemble, export_onnx
from nextstate.sysid.gap.hybrid.networks import AGES, Correction, Kind, inputs

_STEPS, _LEARNING_RATE, _DECAY = 600, 0.02, 0.01
_ROWS = 400  # in a batch
_SPARSITY = 0.1  # for 3000 ticks; more data needs less
_AVERAGE = 0.06  # s; states were smoothed and commands were not, so faster errors mean nothing
_SCRAMBLE = 2.0  # times the usual acceleration


class _OnePerJoint(Ensemble):
    """Member j sees joint j alone and gives its torque alone: the other weights stay at zero."""

    def __init__(self, windows: Array, scale: Array) -> None:
        count = len(scale)
        super().__init__(windows, count * scale)  # the members' mean is taken
        sizes = [self.weights[0].shape[1], *(weight.shape[2] for weight in self.weights)]
        own = torch.eye(count)
        masks = [own.repeat(1, sizes[0] // count)[..., None], torch.ones(1), own[:, None]]
        weights: list[torch.Tensor] = []
        for shape, mask in zip(pairwise(sizes), masks, strict=True):
            seen = shape[0] if weights else shape[0] / count
            weights.append(torch.randn(count, *shape) * mask / math.sqrt(seen))
        weights[-1] *= 0.0
        self.weights = torch.nn.ParameterList(weights)
        self.biases = torch.nn.ParameterList(torch.zeros(count, 1, size) for size in sizes[1:])
        self.masks = list(zip([*self.weights, self.biases[-1]], [*masks, masks[-1]], strict=True))


class _Unexported(Network):
    """Exporting takes longer than training, so it waits until a network has been kept."""

    def __init__(self, module: Ensemble) -> None:
        self._module = module

    @cached_property
    def onnx(self) -> bytes:  # type: ignore[override]
        """The file's content."""
        return export_onnx(self._module)

    def __call__(self, windows: Array) -> Array:
        with torch.inference_mode():
            torques = self._module(torch.as_tensor(windows, dtype=torch.float32))
        return np.asarray(torques.numpy(), dtype=float)


def train_correction(
    kind: Kind, rows: Array, labels: Array, period: float, seed: int
) -> Correction:
    """``rows`` (W, H, 5, 3, J) and ``labels`` (W, H, J) are windows of consecutive ticks."""
    torch.manual_seed(seed)
    count, steps, joints = labels.shape
    flat = inputs(kind, rows.reshape(-1, *rows.shape[2:]))
    size = np.sqrt(np.mean(labels**2, axis=(0, 1))) + 1e-9
    network = _OnePerJoint(flat, size) if kind == "actuator" else Ensemble(flat, size)
    network.spread.copy_(torch.as_tensor(flat[:, -2].std(0) + 1e-3))  # torques can be tiny
    given = torch.as_tensor(flat, dtype=torch.float32).unflatten(0, (count, steps))
    wanted, unit = (torch.as_tensor(each, dtype=torch.float32) for each in (labels, size))
    scramble = _scramble(flat, joints) * (kind == "actuator")
    average = min(max(round(_AVERAGE / period), 1), steps)
    sparsity = _SPARSITY * math.sqrt(3000 / len(flat)) * joints / 7
    for weight, mask in getattr(network, "masks", ()):
        weight.register_hook(mask.mul)

    def loss() -> torch.Tensor:
        batch = torch.randint(count, (max(_ROWS // steps, 4),))
        seen = given[batch] + scramble * torch.randn(len(batch), 1, 1, given.shape[-1])
        torques = network.members(seen.flatten(0, 1))
        if kind == "actuator":
            torques = torques.mean(0, keepdim=True)
        errors = (torques.unflatten(1, (-1, steps)) - wanted[batch]) / unit
        variance = errors.unfold(2, average, 1).mean(-1).square().mean((1, 2))
        # The logarithm weighs each joint by the error that is left on it.
        return torch.add((variance + 1e-3).log().sum(1).mean(), sparsity * network.penalty())

    minimise(loss, network.parameters(), _STEPS, _LEARNING_RATE, _DECAY)
    return Correction(kind, _Unexported(network.eval()), Coverage.of(flat[:, -2]))


def _scramble(flat: Array, joints: int) -> torch.Tensor:
    """Noise (5, F) on past velocities. Their slope would give the logged acceleration away."""
    slope = np.std(flat[:, 0, :joints] - flat[:, -2, :joints], axis=0) / AGES[0]
    noise = np.outer(AGES, np.pad(_SCRAMBLE * slope, (0, flat.shape[2] - joints)))
    return torch.as_tensor(noise, dtype=torch.float32)
