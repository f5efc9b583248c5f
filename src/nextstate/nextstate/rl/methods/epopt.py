"""EPOpt (Rajeswaran et al. 2016): the policy learns from its worst episodes alone."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from nextstate.core.arrays import Array, Mask
from nextstate.rl.part import Method, Part

if TYPE_CHECKING:
    from nextstate.rl.job import Job
    from nextstate.rl.learner import Learner


class Epopt(Method):
    """The critic goes on learning from all of them."""

    kind: Literal["epopt"] = "epopt"
    tail: float = Field(0.25, gt=0.0, le=1.0)  # share of the episodes
    warm_up: float = Field(0.5, ge=0.0, le=1.0)  # share of the run that learns from all
    needs_ranges = True

    def part(self, job: "Job") -> Part[Any]:
        return _EpoptPart(self, job)


class _EpoptPart(Part[Epopt]):
    def before_update(self, learner: "Learner", buffer: Any) -> None:
        if learner.steps < self.method.warm_up * learner.budget:
            return
        kept = worst_tail(buffer.returns, buffer.episode_starts, self.method.tail)
        chosen = buffer.advantages[kept]
        buffer.advantages[:] = 0.0
        buffer.advantages[kept] = (chosen - chosen.mean()) / (chosen.std() + 1e-8) / kept.mean()
        learner.logger.record("epopt/kept", kept.mean())


def worst_tail(returns: Array, starts: Array, tail: float) -> Mask:
    """The ticks, shape (horizon, robots), of the episodes with the lowest returns.

    A rollout holds only a piece of most episodes, so the critic's estimate stands for the rest.
    """
    begins = starts.T.astype(bool)
    begins[:, 0] = True
    piece = np.cumsum(begins.ravel()) - 1
    means = (np.bincount(piece, returns.T.ravel()) / np.bincount(piece))[piece]
    return np.asarray((means <= np.quantile(means, tail)).reshape(begins.shape).T)
