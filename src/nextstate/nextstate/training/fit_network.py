"""Training the network on what the physics layer leaves unexplained."""

import logging
import math
import warnings
from itertools import pairwise

import numpy as np
import torch

from nextstate.arrays import Array
from nextstate.inverse.model import Model
from nextstate.inverse.physics import PhysicsLayer
from nextstate.robot.robot import Robot
from nextstate.training.dataset import Dataset
from nextstate.training.fit_physics import choose_prior

_MEMBERS, _WIDTH = 4, 32
_STEPS, _LEARNING_RATE = 600, 0.05
_SPARSITY = 0.25  # for 30 s of data; more data needs less
_DECAY = 0.01
_ROWS_PER_SAMPLE = 6.0  # smoothed rows share their errors
_CHUNKS, _CHUNK_ROWS, _WARM_UP_ROWS = 16, 16, 6


class Ensemble(torch.nn.Module):
    """Small networks whose mean is the output: windows (N, 4, 2 J) to efforts (N, J)."""

    center: torch.Tensor
    spread: torch.Tensor
    scale: torch.Tensor

    def __init__(self, windows: Array, scale: Array) -> None:
        super().__init__()
        present = windows[:, -2]
        self.register_buffer("center", _tensor(present.mean(0)))
        self.register_buffer("spread", _tensor(present.std(0) + 0.05))
        self.register_buffer("scale", _tensor(scale))
        sizes = [windows[0].size, _WIDTH, _WIDTH, len(scale)]
        shapes = list(pairwise(sizes))
        weights = [torch.randn(_MEMBERS, *shape) / math.sqrt(shape[0]) for shape in shapes]
        weights[-1] *= 0.0  # the correction starts at zero
        self.weights = torch.nn.ParameterList(weights)
        self.biases = torch.nn.ParameterList(torch.zeros(_MEMBERS, 1, size) for size in sizes[1:])

    def members(self, windows: torch.Tensor) -> torch.Tensor:
        """Each member's efforts, shape (members, N, J)."""
        states = (windows - self.center) / self.spread
        present = states[:, -2:-1]
        # The other states as differences from the present one, so that they can drop out alone.
        hidden = torch.cat([states[:, :-2] - present, present, states[:, -1:] - present], 1)
        hidden = hidden.flatten(1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = (torch.nn.functional.silu(hidden) if layer else hidden) @ weight + bias
        return torch.mul(hidden, self.scale)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        return self.members(windows).mean(0)

    def penalty(self) -> torch.Tensor:
        """A group lasso on the inputs: seconds of data can teach only what few of them cause."""
        inputs = (self.weights[0].square().sum(2) + 1e-8).sqrt().sum()
        outputs = (self.weights[-1].square().sum(1) + 1e-8).sqrt().sum()
        return torch.div(inputs + outputs, _MEMBERS)


class _Chunks:
    """Random stretches of the data, on which the network's output is smoothed like the labels."""

    def __init__(self, data: Dataset, labels: Array, slack: Array, device: torch.device) -> None:
        self._stride, share = data.parts[0].stride, data.parts[0].share
        # Each row's own ticks, then rows of zero weight so that segments do not mix.
        windows, weights, rows = [], [], []
        first_row = 0
        for part in data.parts:
            count, pad = len(part.features), _WARM_UP_ROWS * self._stride
            ticks = count * self._stride
            windows.append(np.pad(part.windows[:ticks], ((pad, 0), (0, 0), (0, 0)), mode="edge"))
            weights.append(np.pad(part.weight[:ticks], ((pad, 0), (0, 0))))
            rows.append(np.r_[np.full(_WARM_UP_ROWS, -1), first_row + np.arange(count)])
            first_row += count
        self._windows = _tensor(np.concatenate(windows)).to(device)
        self._weights = _tensor(np.concatenate(weights)).to(device)
        self._rows = torch.as_tensor(np.concatenate(rows)).to(device)
        self._labels, self._slack = _tensor(labels).to(device), _tensor(slack).to(device)
        self._span = torch.arange(_WARM_UP_ROWS + _CHUNK_ROWS, device=device)
        ends = (self._span[_WARM_UP_ROWS:, None] + 1) * self._stride - 1
        age = ends - torch.arange(len(self._span) * self._stride, device=device)
        self._filter = share * (1 - share) ** age.clamp(min=0) * (age >= 0)

    def errors(self, network: Ensemble, shift: torch.Tensor) -> torch.Tensor:
        """Each member's errors on a fresh batch, once its physics parameters are shifted."""
        starts = torch.randint(len(self._rows), (_CHUNKS, 1)).to(self._rows.device)
        places = (starts + self._span) % len(self._rows)
        within = torch.arange(self._stride, device=places.device)
        ticks = (places[..., None] * self._stride + within).flatten()
        efforts = network.members(self._windows[ticks]) * self._weights[ticks]
        smoothed = self._filter @ efforts.unflatten(1, (_CHUNKS, -1))
        rows = self._rows[places[:, _WARM_UP_ROWS:]]
        physics = (self._slack[rows] @ shift).movedim(-1, 0)
        errors: torch.Tensor = (self._labels[rows] - smoothed - physics) * (rows >= 0)[..., None]
        return errors.flatten(1, 2)


def train_network(robot: Robot, data: Dataset, model: Model, seed: int) -> Ensemble:
    """Train on a model's errors. The physics parameters may shift meanwhile, as they must:
    fitted alone, they have bent to absorb a part of what only the network can express."""
    torch.manual_seed(seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    physics, prior = PhysicsLayer(robot), choose_prior(robot, data, model)
    labels = data.error(physics, model)
    slack = physics.jacobian(data.features, model.values) * prior
    independent = len(labels) / _ROWS_PER_SAMPLE
    design = (slack / model.noise[:, None]).reshape(-1, len(prior))
    # In this basis a unit shift changes the loss by about one, as Adam needs.
    curvature = design.T @ design / len(labels) + np.eye(len(prior)) / independent
    basis = np.linalg.inv(np.linalg.cholesky(curvature)).T
    chunks = _Chunks(data, labels, slack @ basis, device)
    to_prior = _tensor(basis).to(device)
    start = _tensor(model.values / prior)[:, None].to(device)

    windows = np.concatenate([part.windows for part in data.parts])
    network = Ensemble(windows, 3 * model.noise).to(device)
    shift = torch.zeros(len(basis), _MEMBERS, device=device, requires_grad=True)
    noise = _tensor(model.noise).to(device)
    optimizer = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, weight_decay=_DECAY)
    optimizer.add_param_group({"params": [shift], "weight_decay": 0.0})
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEPS)
    sparsity = _SPARSITY * math.sqrt(30.0 / max(len(windows) * robot.period, 10.0))
    for _ in range(_STEPS):
        variance = (chunks.errors(network, shift) / noise).square().mean(1)
        # The logarithm weighs each joint by the error that is left on it.
        misfit = (variance + 1e-3).log().sum(1).mean()
        doubt = (start + to_prior @ shift).square().sum(0).mean() / independent
        optimizer.zero_grad()
        (misfit + doubt + sparsity * network.penalty()).backward()
        optimizer.step()
        schedule.step()
    return network.cpu().eval()


def export_onnx(network: Ensemble) -> bytes:
    """One self-contained ONNX file, normalisation included, for any number of windows."""
    example = torch.zeros(
        2, network.weights[0].shape[1] // len(network.center), len(network.center)
    )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            network,
            (example,),
            input_names=["windows"],
            output_names=["efforts"],
            dynamic_shapes=({0: torch.export.Dim("count")},),
            dynamo=True,
            verbose=False,
        )
    if program is None:
        raise RuntimeError("torch returned no ONNX program")
    return bytes(program.model_proto.SerializeToString())


def _tensor(values: Array) -> torch.Tensor:
    return torch.as_tensor(values, dtype=torch.float32)
