"""What collection and the demo need from a robot under control, over ROS or in process."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from nextstate.core.ticks import EpisodePlan, Outcome
from nextstate.logs.log import Log


@dataclass(frozen=True)
class Episode:
    """One finished run of the task."""

    log: Log
    outcome: Outcome
    obstruction: str = ""  # why it was blocked, if it was


class Rig(Protocol):
    """The whole stack around one target."""

    transport: str  # "ros" or "in-process"
    resettable: bool  # a simulation starts each episode afresh at home; hardware cannot
    start_model: Path | None  # the one that it was started with

    def load_model(self, folder: Path | None) -> None:
        """Swap a model in, or with None go back to the description alone."""

    def run_episode(self, plan: EpisodePlan, bag: Path) -> Episode:
        """Run the task once, recording it to a new bag.

        On hardware this waits until a person has armed the monitor, and holds still afterwards.
        """

    def close(self) -> None:
        """Release whatever this rig started."""
