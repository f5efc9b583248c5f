"""Simulated episodes on robots that the caller chooses."""

from collections.abc import Callable

import numpy as np
import torch

from nextstate.core.arrays import Array
from nextstate.rl.actors import Actor, as_tensor
from nextstate.rl.adaptive.episodes import LONGEST, Episodes
from nextstate.rl.world import World

_LOUDEST = 3.0


class Practice:
    """A *task* is one draw of the ranges. ``batches`` is how many runs the ``steps`` pay for."""

    def __init__(
        self, world: World, steps: int, seed: int, draw: Callable[[int], Array] | None = None
    ) -> None:
        self._world, self.rng = world, np.random.default_rng([seed, 0xAD])
        self.size, self.ticks = world.size, min(world.length, LONGEST)
        self.batches = steps // (self.size * self.ticks)
        self._draw = draw or (lambda count: world.box.draw(self.rng, count))

    def tasks(self, robots_each: int = 1) -> Array:
        """Values for every robot, shape (N, P). So many neighbours share theirs."""
        return np.repeat(self._draw(self.size // robots_each), robots_each, axis=0)

    def noise(self, deviation: Array | float) -> Array:
        """For every action of a run, shape (N, T, A)."""
        shape = (self.size, self.ticks, self._world.actions.size)
        return np.asarray(deviation * self.rng.standard_normal(shape))

    def varied(self, actor: Actor, deviation: float, robots_each: int = 1) -> Episodes:
        """A run on new tasks, in which each robot has from none to a few times that noise."""
        noise = self.noise(deviation * self.rng.uniform(0.0, _LOUDEST, (self.size, 1, 1)))
        return self.run(actor, self.tasks(robots_each), noise)

    def mirrored(self, actor: Actor, tasks: Array, deviation: float) -> Episodes:
        """Two runs with the same starts and goals and opposite noise, one after the other."""
        noise, seed = self.noise(deviation), int(self.rng.integers(2**31))
        return Episodes.joined([self.run(actor, tasks, each, seed) for each in (noise, -noise)])

    def run(self, actor: Actor, tasks: Array, noise: Array, seed: int | None = None) -> Episodes:
        """One episode of each robot. The seed draws their starts and goals."""
        world, drawn = self._world, as_tensor(noise)
        world.rng = np.random.default_rng(self.rng.integers(2**31) if seed is None else seed)
        world.draw = lambda count: tasks[:count]
        world.reset()
        memory, lives = torch.zeros(self.size, actor.memory_size), np.ones(self.size, dtype=bool)
        seen, ticks = [world.observation], []
        for tick in range(self.ticks):
            with torch.no_grad():
                action, memory = actor.explore(as_tensor(seen[-1]), memory, drawn[:, tick])
            counted = world.actions.clipped(np.asarray(action.numpy(), dtype=float))
            reward = world.step(counted) * lives
            ticks.append((counted, reward, lives, lives & world.fell, lives & ~world.restarted))
            seen.append(world.observation)
            lives = ticks[-1][-1]
        actions, rewards, *masks = (np.stack(each, 1) for each in zip(*ticks, strict=True))
        signals = as_tensor(np.stack(seen, 1)), as_tensor(actions), drawn, as_tensor(rewards)
        return Episodes(*signals, *map(torch.as_tensor, masks))
