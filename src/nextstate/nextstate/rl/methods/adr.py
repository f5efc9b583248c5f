"""Automatic domain randomisation (OpenAI 2019): ranges widen as the policy copes with them."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from nextstate.core.arrays import Array
from nextstate.rl.part import Method, Part
from nextstate.rl.ranges import Box

if TYPE_CHECKING:
    from nextstate.rl.job import Job
    from nextstate.rl.learner import Learner

_AT_AN_END = 0.5  # share of episodes that have one parameter at an end of its range


class Adr(Method):
    """It starts at the description, and the recipe's ranges are as far as it can go."""

    kind: Literal["adr"] = "adr"
    widen_above: float  # the mean return at an end from which that end moves out
    narrow_below: float | None = None  # and under which it moves back in
    trials: PositiveInt = 8  # episodes in that mean
    step: float = Field(0.1, gt=0.0, le=1.0)  # share of the recipe's range
    needs_ranges = True

    def part(self, job: "Job") -> Part[Any]:
        return AdrPart(self, job)


class AdrPart(Part[Adr]):
    """``ends``, shape (2, P), are the present lower and upper ends."""

    def check(self) -> None:
        method = self.method
        if method.narrow_below is not None and method.narrow_below >= method.widen_above:
            raise self.refusal("narrow_below: accepted is a return below widen_above")

    def attach(self, learner: "Learner") -> None:
        self._rng, self.ends = learner.world.rng, np.tile(self.job.box.nominal, (2, 1))
        self._returns: dict[tuple[int, int], list[float]] = {}
        learner.world.draw = self._draw
        learner.world.reset(staggered=True)

    def after_step(self, learner: "Learner", reward: Array) -> None:
        for episode in learner.world.finished:
            for side, index in np.argwhere(episode.values == self.ends).tolist():
                returns = self._returns.setdefault((side, index), [])
                returns.append(episode.reward)
                if len(returns) == self.method.trials:
                    self._move(side, index, float(np.mean(self._returns.pop((side, index)))))

    def before_update(self, learner: "Learner", buffer: Any) -> None:
        for name, low, high in zip(self.job.box.names, *self.ends, strict=True):
            learner.logger.record(f"ranges/{name}_low", low)
            learner.logger.record(f"ranges/{name}_high", high)

    def publish(self) -> None:
        reached = Box(self.job.box.names, *self.ends)
        reached.save(self.job.folder / "ranges_reached.yaml")
        self.job.report["ranges"] = reached.ends()

    def state(self) -> dict[str, Any]:
        return {"ends": self.ends.tolist()}

    def restore(self, state: dict[str, Any]) -> None:
        self.ends = np.array(state["ends"])

    def _draw(self, count: int) -> Array:
        rng, size = self._rng, self.ends.shape[1]
        values: Array = rng.uniform(self.ends[0], self.ends[1], (count, size))
        pinned = np.flatnonzero(rng.random(count) < _AT_AN_END)
        sides, indices = rng.integers(2, size=len(pinned)), rng.integers(size, size=len(pinned))
        values[pinned, indices] = self.ends[sides, indices]
        return values

    def _move(self, side: int, index: int, mean: float) -> None:
        method, box = self.method, self.job.box
        fails = method.narrow_below is not None and mean < method.narrow_below
        outward = (mean >= method.widen_above) - fails
        low, centre, high = box.low[index], box.nominal[index], box.high[index]
        moved = self.ends[side, index] + (2 * side - 1) * outward * method.step * (high - low)
        self.ends[side, index] = np.clip(moved, *((centre, high) if side else (low, centre)))
