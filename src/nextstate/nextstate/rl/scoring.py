"""How an actor does in a world, without noise."""

from collections.abc import Callable

from nextstate.core.arrays import Array
from nextstate.rl.actors import Acting, Actor
from nextstate.rl.world import Finished, World


def first_episodes(
    world: World, actor: Actor, observe: Callable[[World], Array] = lambda world: world.observation
) -> list[Finished]:
    """Each robot's, in their order."""
    first: dict[int, Finished] = {}
    world.reset()
    acting = Acting(actor, world.size)
    while len(first) < world.size:
        world.step(acting(observe(world), world.restarted))
        first = {episode.robot: episode for episode in world.finished} | first
    return [first[index] for index in range(world.size)]
