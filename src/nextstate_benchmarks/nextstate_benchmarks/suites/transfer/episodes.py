"""Running one episode on a target, and what it earned."""

from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import EpisodePlan, State, Step
from nextstate.logs.log import Segment
from nextstate.policy.learned.goals import Goals, task_reward
from nextstate.policy.learned_runner import LearnedRunner
from nextstate.policy.tracking.task import Approach, random_sines
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig


@dataclass(frozen=True)
class EpisodeScore:
    """``gain`` is the return. For a task that is a cost, it is the gain over holding still."""

    gain: float
    completed: bool
    steps: list[Step]

    def segment(self, robot: Robot) -> Segment:
        """What the robot's own log of it would hold."""
        states = [step.measurement.state for step in self.steps]
        return Segment(
            "simulation",
            np.array([step.measurement.stamp for step in self.steps]),
            np.array([state.position for state in states]),
            np.array([state.velocity for state in states]),
            np.array([step.command for step in self.steps]),
            base=np.array([s.floating_base.row() for s in states]) if robot.has_free_base else None,
        )


def run_episode(rig: InProcessRig, robot: Robot, plan: EpisodePlan) -> EpisodeScore:
    """It ends on a fall, judged on the true state, or when the monitor stops the robot."""
    steps: list[Step] = []
    judge, gain = _Judge(rig, robot, plan), 0.0
    for step in rig.steps(plan):
        after = rig.target.true_state()
        if not step.mode.in_control or (after.base and robot.scene.has_fallen(after.base)):
            return EpisodeScore(gain, False, steps)
        if steps and rig.planner.outcome is None:  # the task starts on the second tick
            gain += judge.gain(step, after)
        judge.before = after
        steps.append(step)
    return EpisodeScore(gain, True, steps)


class _Judge:
    """Rewards count the policy's own action, so a method does not pay for its corrections."""

    before: State

    def __init__(self, rig: InProcessRig, robot: Robot, plan: EpisodePlan) -> None:
        self._robot, self._runner = robot, rig.planner.runner
        self._still = robot.at_rest(robot.start_pose(plan.seed))
        self._goals = Goals(robot, plan.seed)
        if not isinstance(self._runner, LearnedRunner):
            self._path = Approach(self._still, random_sines(robot, plan.seed), robot)

    def gain(self, step: Step, after: State) -> float:
        robot, still = self._robot, self._still
        time = step.measurement.stamp - robot.period
        if not isinstance(self._runner, LearnedRunner):
            wanted = self._path.at(time + robot.period).position
            return _distance(still.position, wanted) - _distance(after.position, wanted)
        goal, action = self._goals.at(time), self._runner.policy.last_action
        reward = float(task_reward(robot, self.before, action, after, goal))
        if robot.has_free_base:
            return reward
        return reward - float(task_reward(robot, still, 0 * action, still, goal))


def _distance(one: Array, other: Array) -> float:
    return float(np.linalg.norm(one - other))
