"""The benchmark's robot, and models of it that are trained on more or less data."""

import time
from contextlib import closing
from pathlib import Path

import yaml

from nextstate.core.files import read_text, write_atomically
from nextstate.core.ticks import EpisodePlan
from nextstate.learning.collect import CollectSettings
from nextstate.learning.from_logs import train_from_logs
from nextstate.logs.reading import read_log
from nextstate.robot.robot import load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps.gap import demo_gap
from nextstate_benchmarks.suites.endurance.testbed import BRAKE_SERVICE

EPISODE_SECONDS = CollectSettings.duration


class Workshop:
    """The shipped iiwa across the demo's gap, at some rate and with a brake as its stop action."""

    def __init__(self, folder: Path, rate: float) -> None:
        self._folder = folder
        spec = yaml.safe_load(read_text(load_robot("iiwa").path)) | {"rate": rate}
        spec["safety"]["stop_action"] = {"kind": "trigger", "service": BRAKE_SERVICE}
        write_atomically(folder / "robot.yaml", yaml.safe_dump(spec))
        self.robot = load_robot(folder / "robot.yaml")
        self.gap = demo_gap(self.robot, seed=0)
        self.training_seconds: dict[int, float] = {}  # of processor time, by episodes

    def model(self, episodes: int) -> Path:
        """What ``nextstate train`` makes of so many episodes. Each model is trained once."""
        folder = self._folder / f"model{episodes}"
        if not folder.exists():
            bags = self._record(episodes)
            started = time.process_time()
            logs = (read_log(bag, self.robot) for bag in bags)
            train_from_logs(self.robot, logs, folder, seed=0, progress=lambda _: None)
            self.training_seconds[episodes] = time.process_time() - started
        return folder

    def _record(self, episodes: int) -> list[Path]:
        """Like the demo's exploring episodes, each on a trajectory of its own."""
        bags = [self._folder / f"episode{index}" for index in range(episodes)]
        with closing(InProcessRig(self.robot, self.gap)) as rig:
            for index, bag in enumerate(bags):
                if not bag.exists():
                    rig.run_episode(EpisodePlan(index, EPISODE_SECONDS, exploration=1.0), bag)
        return bags
