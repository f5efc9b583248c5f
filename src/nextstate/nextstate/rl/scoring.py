"""How an actor does in a world, without noise."""

from collections.abc import Callable

import numpy as np

from nextstate.core.arrays import Array
from nextstate.rl.actors import Acting, Actor
from nextstate.rl.world import Finished, World


class LimitWatch:
    """Marks the arms that reach a limit of position or speed, where the monitor would stop them."""

    def __init__(self, world: World) -> None:
        self.reached, self._is_first = np.zeros(world.size, bool), np.ones(world.size, bool)

    def look(self, world: World) -> None:
        """Before each step. Only a robot's first episode counts."""
        robot, state = world.robot, world.fleet.state()
        self._is_first[[episode.robot for episode in world.finished]] = False
        is_beyond = (state.position < robot.lower) | (state.position > robot.upper)
        is_beyond |= np.abs(state.velocity) > robot.max_velocity
        self.reached |= self._is_first & is_beyond.any(1)


def first_episodes(
    world: World,
    actor: Actor,
    observe: Callable[[World], Array] = lambda world: world.observation,
    watch: LimitWatch | None = None,
) -> list[Finished]:
    """Each robot's, in their order."""
    first: dict[int, Finished] = {}
    world.reset()
    acting = Acting(actor, world.size)
    while len(first) < world.size:
        if watch:
            watch.look(world)
        world.step(acting(observe(world), world.restarted))
        first = {episode.robot: episode for episode in world.finished} | first
    return [first[index] for index in range(world.size)]
