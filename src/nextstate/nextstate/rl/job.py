"""One training run's inputs, which the parts share and some of them change."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextstate.logs.log import Log, Segment
from nextstate.logs.segments import to_segments
from nextstate.rl.part import Part
from nextstate.rl.ranges import Box
from nextstate.rl.rewards import Reward
from nextstate.rl.robot_files import trainable
from nextstate.rl.simulation.simulator import Simulator
from nextstate.rl.world import World
from nextstate.robot.robot import Robot
from nextstate.runtime.rig import Rig

if TYPE_CHECKING:
    from nextstate.rl.recipe import Recipe


def usable_cores() -> int:
    """Those that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass
class Job:
    """``given`` is the user's robot, and ``robot`` the one that the result is for."""

    given: Robot
    recipe: "Recipe"
    source: Path  # the recipe's file; paths in it are relative to its folder
    folder: Path
    logs: Sequence[Log] = ()
    connect: Callable[[], Rig] | None = None  # to the robot, for methods that learn on it
    cores: int = field(default_factory=usable_cores)
    progress: Callable[[str], None] = lambda message: None
    save: Callable[[], None] = lambda: None  # writes a checkpoint, once training has begun
    report: dict[str, Any] = field(default_factory=dict)  # what the parts add to the summary
    fitting_steps: int = 0  # of the simulator, spent on replaying logs
    target_samples: int = 0  # ticks of the real robot

    def __post_init__(self) -> None:
        self.robot = trainable(self.given)
        self.simulator = Simulator(self.robot, self.cores)
        self.box = Box.of(self.recipe.ranges.given())
        self.reward = Reward(self.recipe.reward, self.source)
        self.parts: list[Part[Any]] = [method.part(self) for method in self.recipe.methods]

    @cached_property
    def segments(self) -> list[Segment]:
        """The usable stretches of the logs."""
        return [segment for log in self.logs for segment in to_segments(log, self.robot)]

    @property
    def reads_logs(self) -> bool:
        """Whether any method learns from logs."""
        return any(part.reads_logs for part in self.parts)

    def new_world(self, size: int, seed: int) -> World:
        """A world with the present simulator and ranges. The caller resets and closes it."""
        world = World(self.simulator, self.box, self.reward, self.recipe.start, size, seed)
        for part in self.parts:
            part.equip(world)
        return world

    def path(self, given: str) -> Path:
        """A path that the recipe names."""
        return self.source.parent / Path(given).expanduser()
