"""What a policy saw and earned in a recorded episode."""

from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import EpisodePlan, Outcome
from nextstate.policy.learned.goals import Goal, Goals
from nextstate.policy.learned.interface import Actions, Observations
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.rl.rewards import Reward, Tick
from nextstate.rl.simulation.rows import to_state
from nextstate.robot.robot import Robot
from nextstate.runtime.rig import Episode

_GOAL_FIELDS = ("time", "velocity", "point")
ONLY_JOINTS = (
    "from the joints' states, tick by tick. Accepted: a policy without action.tool, decimation, or "
    "terms of objects or force"
)


@dataclass(frozen=True)
class Experience:
    """N ticks from the policy's first."""

    observations: Array  # shape (N + 1, O)
    actions: Array  # shape (N, A), as the plan's policy gave them
    rewards: Array  # shape (N,)
    fell: bool
    completed: bool  # and not ended early, as by the monitor


def is_told_by_joints(robot: Robot) -> bool:
    """Whether a log's states and commands give all that the policy sees and does."""
    policy = robot.spec.policy
    feels = any(each.term in ("tool_force", "tool_torque") for each in policy.observations)
    return not (policy.action.tool or policy.decimation > 1 or policy.observed_objects or feels)


def experience_of(
    episode: Episode, plan: EpisodePlan, robot: Robot, reward: Reward, was_reset: bool
) -> Experience:
    """Run the plan's policy again on the recorded states, up to the first gap in them."""
    log, joints, actions = episode.log, len(robot.joints), Actions(robot)
    observations, nothing = Observations(robot, actions), np.zeros((0, actions.size))
    if log.velocity is None or log.in_control is None or log.in_control.sum() < 3:
        return Experience(np.zeros((1, observations.size)), nothing, np.zeros(0), False, False)
    # After a reset, the policy starts on the tick after the monitor has taken control.
    first = int(log.in_control.argmax()) + was_reset
    steps = np.diff(log.time / robot.period if log.tick is None else log.tick)[first:]
    count = int(np.cumprod(log.in_control[first:-1] & (np.abs(steps - 1.0) < 0.5)).sum())
    kept = slice(first, first + count + 1)
    base = [] if log.base is None else [log.base]
    rows = np.concatenate([log.position, log.velocity, *base], axis=1)[kept]
    network, drawn = OnnxPolicy(robot.path.parent / (plan.policy or "")), Goals(robot, plan.seed)
    goals = [drawn.at(time) for time in log.time[kept] - log.time[first]]
    seen, acted = [], [np.zeros(actions.size)]
    for tick, (row, goal) in enumerate(zip(rows, goals, strict=True)):
        timed = Goal(tick * robot.period, goal.velocity, goal.point)
        seen.append(observations.observe(to_state(row, joints), timed, acted[-1]))
        acted.append(actions.clipped(network(seen[-1])))
    before, after = to_state(rows[:-1], joints), to_state(rows[1:], joints)
    fell = np.zeros(count, dtype=bool)
    fell[-1:] = robot.has_free_base and episode.outcome is Outcome.INTERRUPTED
    action, last = np.array(acted[1:-1]).reshape(-1, actions.size), np.array(acted)[:count]
    accelerations = np.diff(rows[:, joints : 2 * joints], axis=0) / robot.period
    earlier = np.concatenate([0 * accelerations[:1], accelerations[:-1]])
    wanted = (np.array([getattr(goal, name) for goal in goals])[:-1] for name in _GOAL_FIELDS)
    command = actions.command(action)
    ticks = Tick(robot, before, after, Goal(*wanted), action, last, command, earlier, fell)
    completed = episode.outcome is Outcome.COMPLETED
    return Experience(np.array(seen), action, reward(ticks), bool(fell.any()), completed)
