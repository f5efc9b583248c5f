"""Training the network on what the physics layer leaves unexplained."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import onnx.numpy_helper
import onnx.parser
import torch

from nextstate.control.model import Model
from nextstate.control.physics import PhysicsLayer
from nextstate.control.prior import prior
from nextstate.core.arrays import Array
from nextstate.learning.dataset import Dataset
from nextstate.learning.descent import minimise, training_device
from nextstate.robot.robot import Robot

_MEMBERS, _WIDTH = 4, 32
_STEPS, _LEARNING_RATE = 600, 0.05
_SPARSITY = 0.25  # for 30 s of data; more data needs less
_DECAY = 0.01
_ROWS_PER_SAMPLE = 6.0  # smoothed rows share their errors
_CHUNKS, _CHUNK_ROWS, _WARM_UP_ROWS = 16, 16, 6
_GRAPH = """<ir_version: 8, opset_import: ["": 18]>
network (float[count, {}, {}] windows) => (float[count, {}] efforts) {{
    flat = Flatten(windows)
    sum1 = Gemm(flat, w1, b1)
    gate1 = Sigmoid(sum1)
    hidden1 = Mul(sum1, gate1)
    sum2 = Gemm(hidden1, w2, b2)
    gate2 = Sigmoid(sum2)
    hidden2 = Mul(sum2, gate2)
    efforts = Gemm(hidden2, w3, b3)
}}"""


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

    def inputs(self, windows: torch.Tensor) -> torch.Tensor:
        """What the first layer sees, shape (N, 8 J). ``export_onnx`` needs this to be affine."""
        states = (windows - self.center) / self.spread
        present = states[:, -2:-1]
        # The other states as differences from the present one, so that they can drop out alone.
        parts = [states[:, :-2] - present, present, states[:, -1:] - present]
        return torch.cat(parts, 1).flatten(1)

    def efforts(self, inputs: torch.Tensor) -> torch.Tensor:
        """Each member's efforts, shape (members, N, J)."""
        hidden = inputs.expand(len(self.weights[0]), -1, -1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = bias.baddbmm(torch.nn.functional.silu(hidden) if layer else hidden, weight)
        return torch.mul(hidden, self.scale)

    def members(self, windows: torch.Tensor) -> torch.Tensor:
        """The same from windows."""
        return self.efforts(self.inputs(windows))

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        return self.members(windows).mean(0)

    def penalty(self) -> torch.Tensor:
        """A group lasso on the inputs: seconds of data can teach only what few of them cause."""
        inputs = (self.weights[0].square().sum(2) + 1e-8).sqrt().sum()
        outputs = (self.weights[-1].square().sum(1) + 1e-8).sqrt().sum()
        return torch.div(inputs + outputs, _MEMBERS)


class _Chunks:
    """Random stretches of the data, on which the network's output is smoothed like the labels."""

    def __init__(self, network: Ensemble, data: Dataset, labels: Array, slack: Array) -> None:
        self._network, device = network, network.center.device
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
        self._inputs = network.inputs(_tensor(np.concatenate(windows)).to(device))
        self._weights = _tensor(np.concatenate(weights)).to(device)
        self._rows = torch.as_tensor(np.concatenate(rows)).to(device)
        self._labels, self._slack = _tensor(labels).to(device), _tensor(slack).to(device)
        self._span = torch.arange(_WARM_UP_ROWS + _CHUNK_ROWS, device=device)
        ends = (self._span[_WARM_UP_ROWS:, None] + 1) * self._stride - 1
        age = ends - torch.arange(len(self._span) * self._stride, device=device)
        self._filter = share * (1 - share) ** age.clamp(min=0) * (age >= 0)

    def errors(self, shift: torch.Tensor) -> torch.Tensor:
        """Each member's errors on a fresh batch, once its physics parameters are shifted."""
        starts = torch.randint(len(self._rows), (_CHUNKS, 1)).to(self._rows.device)
        places = (starts + self._span) % len(self._rows)
        within = torch.arange(self._stride, device=places.device)
        ticks = (places[..., None] * self._stride + within).flatten()
        efforts = self._network.efforts(self._inputs.index_select(0, ticks))
        efforts = efforts * self._weights.index_select(0, ticks)
        smoothed = self._filter @ efforts.unflatten(1, (_CHUNKS, -1))
        rows = self._rows[places[:, _WARM_UP_ROWS:]]
        slack = self._slack.index_select(0, rows.clamp(min=0).flatten()).flatten(0, 1)
        physics = (shift.T @ slack.T).reshape(smoothed.shape)
        errors: torch.Tensor = (self._labels[rows] - smoothed - physics) * (rows >= 0)[..., None]
        return errors.flatten(1, 2)


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads gain nothing on tensors this small, and on a busy machine wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@one_thread()
def train_network(robot: Robot, data: Dataset, model: Model, seed: int) -> tuple[Ensemble, Array]:
    """Train on a model's errors. The physics parameters may shift meanwhile, as they must:
    fitted alone, they have bent to absorb a part of what only the network can express.

    Returns the network, and those shifted parameters.
    """
    torch.manual_seed(seed)
    device = training_device()
    physics = PhysicsLayer(robot)
    centre, deviations = prior(robot, physics)
    spread = np.maximum(deviations, np.abs(model.values - centre))
    labels = data.error(physics, model)
    slack = physics.jacobian(data.features, model.values) * spread
    independent = len(labels) / _ROWS_PER_SAMPLE
    design = (slack / model.noise[:, None]).reshape(-1, len(spread))
    # In this basis a unit shift changes the loss by about one, as Adam needs.
    curvature = design.T @ design / len(labels) + np.eye(len(spread)) / independent
    basis = np.linalg.inv(np.linalg.cholesky(curvature)).T
    to_prior = _tensor(basis).to(device)
    start = _tensor((model.values - centre) / spread)[:, None].to(device)

    windows = np.concatenate([part.windows for part in data.parts])
    network = Ensemble(windows, 3 * model.noise).to(device)
    chunks = _Chunks(network, data, labels, slack @ basis)
    shift = torch.zeros(len(basis), _MEMBERS, device=device, requires_grad=True)
    noise = _tensor(model.noise).to(device)
    sparsity = _SPARSITY * math.sqrt(30.0 / max(len(windows) * robot.period, 10.0))

    def loss() -> torch.Tensor:
        variance = (chunks.errors(shift) / noise).square().mean(1)
        # The logarithm weighs each joint by the error that is left on it.
        misfit = (variance + 1e-3).log().sum(1).mean()
        prior_cost = (start + to_prior @ shift).square().sum(0).mean() / independent
        return torch.add(misfit + prior_cost, sparsity * network.penalty())

    minimise(loss, network.parameters(), _STEPS, _LEARNING_RATE, _DECAY, undecayed=[shift])
    moved = basis @ shift.detach().cpu().double().numpy().mean(1)
    return network.cpu().eval(), model.values + spread * moved


def export_onnx(network: Ensemble) -> bytes:
    """One self-contained ONNX file, normalisation included, for any number of windows.

    The members become one wide network, whose first layer takes in the linear ``inputs``. That
    runs faster than a traced graph, and tracing would take seconds.
    """
    first, middle, last = (weight.detach().double() for weight in network.weights)
    biases = [bias.detach().double()[:, 0] for bias in network.biases]
    size, width = first.shape[1], len(network.center)
    probes = torch.cat([torch.zeros(1, size), torch.eye(size)]).double()
    seen = network.inputs(probes.unflatten(1, (-1, width))) @ torch.cat(list(first), 1)
    scale = network.scale / len(first)
    values = {
        "w1": seen[1:] - seen[0],
        "b1": seen[0] + biases[0].flatten(),
        "w2": torch.block_diag(*middle),
        "b2": biases[1].flatten(),
        "w3": last.flatten(0, 1) * scale,
        "b3": biases[2].sum(0) * scale,
    }
    model = onnx.parser.parse_model(_GRAPH.format(size // width, width, len(scale)))
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value.float().numpy(), name) for name, value in values.items()
    )
    return bytes(model.SerializeToString())


def _tensor(values: Array) -> torch.Tensor:
    return torch.as_tensor(values, dtype=torch.float32)
