"""The paper's method as we understand it: a network from states and the next one to the command."""

import numpy as np
import torch

from nextstate.core.arrays import Array
from nextstate.core.ticks import Desired, State, Step
from nextstate.demo.baseline import Direct
from nextstate.learning.descent import minimise
from nextstate_benchmarks.suites.transfer.baselines import Scales

_WIDTH, _BATCH, _LEARNING_RATE, _DECAY = 128, 128, 1e-2, 0.1
_EPOCHS, _LEAST_UPDATES, _MOST_UPDATES = 40, 400, 6000
_NOISY_SHARE, _NOISE = 0.5, 1.0  # of ticks while collecting, and of the commands' spread


class PlainNetwork(Direct):
    """With ``history`` it also sees the last two states and commands."""

    def __init__(self, scales: Scales, history: bool, seed: int) -> None:
        self._scales, self._history, self._seed = scales, history, seed
        self._rng = np.random.default_rng([seed, 0x91A])
        self._inputs: list[Array] = []
        self._labels: list[Array] = []
        self._layers: list[tuple[Array, Array]] = []
        self.explores = False
        self.acts = True  # False sends the policy's action, as before the first training

    def correct(self, desired: Desired) -> Array:
        command, scales = desired.action, self._scales
        if self._layers and self.acts:
            hidden = (self._input(self.past, desired.start, desired.next) - self._mean) / self._std
            (weight, bias), *deep = self._layers
            straight = weight @ hidden + bias
            for index, (weight, bias) in enumerate(deep):
                hidden = weight @ (np.maximum(hidden, 0.0) if index else hidden) + bias
            command = scales.command_mean + scales.command_spread * (straight + hidden)
        if self.explores and self._rng.random() < _NOISY_SHARE:
            noise = self._rng.uniform(-_NOISE, _NOISE, len(command))
            command = command + noise * scales.command_spread
        return command

    def remember(self, steps: list[Step]) -> None:
        """Add an episode's transitions to the data."""
        ticks = [(s.measurement.state, s.command) for s in steps if s.command is not None]
        for k in range(2, len(ticks) - 1):
            past = [ticks[k - 1], ticks[k - 2]]
            self._inputs.append(self._input(past, ticks[k][0], ticks[k + 1][0]))
            self._labels.append(self._scales.command(ticks[k][1]))

    def train(self) -> None:
        """Fit anew to all the data."""
        if not self._inputs:
            return
        torch.set_num_threads(1)  # the benchmark has a process on each core
        torch.manual_seed(self._seed)
        rows = np.array(self._inputs)
        self._mean, self._std = rows.mean(0), rows.std(0) + 1e-3
        inputs = torch.as_tensor((rows - self._mean) / self._std, dtype=torch.float32)
        labels = torch.as_tensor(np.array(self._labels), dtype=torch.float32)
        sizes = [(rows.shape[1], _WIDTH), (_WIDTH, _WIDTH), (_WIDTH, labels.shape[1])]
        first, second, last = layers = [torch.nn.Linear(*size) for size in sizes]
        network = torch.nn.Sequential(first, torch.nn.ReLU(), second, torch.nn.ReLU(), last)
        # Inverse dynamics is nearly linear in the next state, so give that a path of its own.
        straight = torch.nn.Linear(rows.shape[1], labels.shape[1])
        for layer in (straight, last):
            torch.nn.init.zeros_(layer.weight)
        updates = min(max(_EPOCHS * len(rows) // _BATCH, _LEAST_UPDATES), _MOST_UPDATES)
        batches = iter(torch.randint(len(rows), (updates, _BATCH)))

        def loss() -> torch.Tensor:
            seen = inputs[batch := next(batches)]
            predicted = straight(seen) + network(seen)
            return torch.nn.functional.smooth_l1_loss(predicted, labels[batch], beta=0.1)

        minimise(loss, network.parameters(), updates, _LEARNING_RATE, _DECAY, straight.parameters())
        self._layers = [(_array(layer.weight), _array(layer.bias)) for layer in (straight, *layers)]

    def _input(self, past: list[tuple[State, Array]], now: State, after: State) -> Array:
        """Other states go in as differences, which a network learns from far more easily."""
        scales = self._scales
        present = scales.state(now)
        parts = [present, scales.state(after) - present]
        for state, command in past if self._history else ():
            parts += [scales.state(state) - present, scales.command(command)]
        return np.concatenate(parts)


def _array(parameter: torch.Tensor) -> Array:
    return np.asarray(parameter.detach().numpy(), dtype=float)
