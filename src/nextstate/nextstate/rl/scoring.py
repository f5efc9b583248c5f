"""How an actor does in a world, without noise."""

from collections.abc import Callable

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.rl.actors import Acting, Actor
from nextstate.rl.world import Finished, World
from nextstate.safety.limits import Limits


class LimitWatch:
    """Finds the arms that the monitor would stop in their first episodes, for a limit."""

    def __init__(self, world: World) -> None:
        self._limits = Limits(world.robot)
        self._watched = set() if world.robot.has_free_base else set(range(world.size))
        self.stopped: set[int] = set()

    def look(self, world: World) -> None:
        """Before each step."""
        self._watched -= self.stopped | {episode.robot for episode in world.finished}
        state = world.fleet.state()
        for index in self._watched:
            if self._limits.violation(State(state.position[index], state.velocity[index])):
                self.stopped.add(index)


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
