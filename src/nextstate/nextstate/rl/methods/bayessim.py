"""BayesSim (Ramos et al. 2019): a posterior over parameters, learned from simulated logs."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.distributions import Categorical, Independent, MixtureSameFamily, Normal

from nextstate.core.arrays import Array
from nextstate.rl.actors import as_tensor
from nextstate.rl.part import Method, Part
from nextstate.rl.ranges import Box
from nextstate.rl.replay import (
    NOTHING_TO_FIT,
    RANGES_FILE,
    ReplayWindows,
    identifiable,
    narrowed,
    replay,
)
from nextstate.rl.simulation.rows import velocities
from nextstate.rl.supervised import Regressor, fit

if TYPE_CHECKING:
    from nextstate.rl.job import Job

_WINDOWS, _TICKS = 12, 6
_AGES = (0.0, 0.02, 0.04, 0.08, 0.16)  # s, of the commands that the summary looks at
_COMPONENTS, _UPDATES = 3, 800
_BLUR = 0.1  # of each statistic's spread; no simulator explains a real log exactly
_LEAST_DEVIATION = 0.02  # of half of each range


class BayesSim(Method):
    """The recipe's ranges are the prior."""

    kind: Literal["bayessim"] = "bayessim"
    samples: int = Field(512, ge=64)  # simulators that it learns from
    coverage: float = Field(0.95, gt=0.0, lt=1.0)  # of the posterior, within the new ranges
    needs_logs = needs_ranges = True
    roles = ("the ranges",)

    def part(self, job: "Job") -> Part[Any]:
        return _BayesSimPart(self, job)


class _BayesSimPart(Part[BayesSim]):
    def prepare(self) -> None:
        job, path = self.job, self.job.folder / RANGES_FILE
        if not path.is_file():
            self._infer().save(path)
        job.box = Box.load(path)

    def _infer(self) -> Box:
        job, prior, period = self.job, identifiable(self.job.box), self.job.robot.period
        if not prior.names:
            raise self.refusal(NOTHING_TO_FIT)
        job.progress(f"bayessim: replaying the logs in {self.method.samples} simulators")
        values = prior.draw(np.random.default_rng([job.recipe.seed, 0xBA]), self.method.samples)
        windows = ReplayWindows.cut(job.segments, period, _TICKS, _WINDOWS)
        simulated = as_tensor(_summary(replay(job, windows, prior.names, values), windows, period))
        real = as_tensor(_summary(windows.real[None], windows, period))
        network = Regressor(simulated.shape[1], _COMPONENTS * (1 + 2 * len(prior.names)))
        network.standardise(simulated)
        copies = simulated.repeat(16, 1)
        copies += _BLUR * simulated.std(0) * torch.randn_like(copies)
        fit(network, copies, as_tensor(prior.scaled(values)).repeat(16, 1), _UPDATES, _surprise)
        with torch.no_grad():
            # Beyond what it has seen, the network would be sure of anything.
            posterior = _mixture(network(real.clamp(*simulated.aminmax(dim=0))))
            drawn = posterior.sample(torch.Size([4000]))[:, 0].numpy()
        outside = (1 - self.method.coverage) / 2
        ends = np.quantile(prior.unscaled(drawn), [outside, 1 - outside], axis=0)
        return narrowed(job.box, prior.names, *ends)


def _summary(rows: Array, windows: ReplayWindows, period: float) -> Array:
    """From shape (K, W, ticks + 1, R): how each joint's accelerations go with the log's signals."""
    joints, past, ticks = windows.commands.shape[-1], windows.past, rows.shape[2] - 1
    change = np.diff(velocities(rows, joints), axis=2)
    change = change.reshape(len(rows), len(windows.rows) * ticks, -1)
    ages = sorted({round(age / period) for age in _AGES})
    commands = [windows.commands[:, past - age : past - age + ticks] for age in ages]
    position, speed = (windows.real[:, :-1, at : at + joints] for at in (0, joints))
    signals = np.stack([*commands, position, speed, np.sign(speed)], axis=-1)
    signals = signals.reshape(-1, joints, signals.shape[-1])
    # Orthogonal signals, since successive commands are alike and their difference shows a delay.
    bases = np.linalg.qr((signals - signals.mean(0)).swapaxes(0, 1))[0]
    along = np.einsum("knj,jns->kjs", change[..., :joints], bases).reshape(len(rows), -1)
    return np.concatenate([along, change.mean(1), change.std(1)], axis=1)


def _mixture(outputs: Tensor) -> MixtureSameFamily:
    outputs = outputs.reshape(len(outputs), _COMPONENTS, -1)
    means, spreads = outputs[..., 1:].chunk(2, dim=-1)
    normals = Normal(means, _LEAST_DEVIATION + torch.nn.functional.softplus(spreads))
    return MixtureSameFamily(Categorical(logits=outputs[..., 0]), Independent(normals, 1))


def _surprise(outputs: Tensor, values: Tensor) -> Tensor:
    likelihood: Tensor = _mixture(outputs).log_prob(values)
    return -likelihood.mean()
