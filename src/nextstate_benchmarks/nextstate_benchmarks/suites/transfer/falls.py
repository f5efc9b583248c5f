"""How often the Go1 falls when it is late, loaded and weak."""

from nextstate.core.ticks import EpisodePlan, Layers
from nextstate.demo.baseline import BARE, Direct
from nextstate.robot.robot import Robot
from nextstate_benchmarks.suites.transfer.episodes import run_episode
from nextstate_benchmarks.suites.transfer.rigs import rig_for
from nextstate_benchmarks.suites.transfer.study import learn
from nextstate_benchmarks.suites.transfer.tasks import as_built, loaded_and_late

GAP = "loaded_and_late"
METHODS = ("direct", "nextstate")
RUNS, SECONDS = 20, 20.0
SAMPLES = (200, 500)  # ticks of data after each round


def count_falls(go1: Robot, method: str) -> int:
    """A run that the monitor ends counts as a fall."""
    setting = as_built(loaded_and_late(go1))
    robot, is_direct = setting.robot, method == "direct"
    with rig_for(setting, Direct() if is_direct else None) as rig:
        if not is_direct:
            list(learn(rig, robot, 0, SAMPLES))
        layers = BARE if is_direct else Layers()
        plans = [EpisodePlan(6000 + 2 * run, SECONDS, layers=layers) for run in range(RUNS)]
        return sum(not run_episode(rig, robot, plan).completed for plan in plans)
