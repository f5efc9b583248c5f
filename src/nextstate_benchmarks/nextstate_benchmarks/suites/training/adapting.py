"""``policy adapt`` on a simulated target, with the policy's return after each round."""

import copy
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nextstate.rl.adapting import Adaptation, Schedule
from nextstate.rl.adaptive.agent import Agent
from nextstate.rl.export import export
from nextstate.rl.run_folder import write_bytes
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.training.scoring import mean_return
from nextstate_benchmarks.suites.training.tasks import Task

UNADAPTED, AFTER = "score_unadapted", "score_after_{:g}_s"


@dataclass(frozen=True)
class Visited:
    """``returns`` are by metric. They are the candidates', whether or not one was kept."""

    summary: dict[str, Any]
    returns: dict[str, float]


def visit(task: Task, robot: Robot, gap: Gap, folder: Path) -> Visited:
    """It explores for as long as the other methods' logs are.

    An export may infer as it runs, even after 0 s. Unadapted, it does not do that either.
    """
    adaptation = Adaptation(robot, folder, direct=True)  # the inverse model has its own column
    schedule = Schedule(task.logged[0] * task.logged[1], despite_stops=True)
    returns: dict[str, float] = {}

    def score(metric: str, agent: Agent) -> None:
        write_bytes(path := folder / "candidate.onnx", export(agent, adaptation.job))
        policy = robot.spec.policy.model_copy(update={"file": str(path)})
        spec = robot.spec.model_copy(update={"policy": policy})
        candidate = Robot(spec, robot.description, robot.path)
        returns[metric] = mean_return(candidate, task.robot(), gap, task.scored)

    def on_round(number: int) -> None:
        score(AFTER.format(2 * schedule.episode * number), adaptation.agent)

    blind = copy.deepcopy(adaptation.before)
    blind.follows = False
    score(UNADAPTED, blind)
    on_round(0)
    with closing(InProcessRig(robot, gap)) as rig:
        return Visited(adaptation.on_robot(rig, schedule, on_round), returns)
