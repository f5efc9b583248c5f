"""Batches of episodes as tensors, from a simulator, from the robot, or made from logs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.logs.log import Segment
from nextstate.policy.learned.goals import Goal, draw_goal, tip_position
from nextstate.policy.learned.interface import Actions, Observations
from nextstate.rl.actors import as_tensor
from nextstate.rl.experience import Experience
from nextstate.rl.rewards import Reward, Tick
from nextstate.rl.simulation.rows import segment_rows, to_state
from nextstate.robot.robot import Robot

LONGEST = 250  # ticks of an episode that is simulated, or cut from a log
RUN_UP = 8  # ticks at the start of a cut, which only fill a policy's history
_MOST_CUTS, _GOALS_PER_TICK = 1024, 8
_PROBE = 1e-3  # an action so small that no clip bears on its command


@dataclass(frozen=True)
class Episodes:
    """N episodes of up to T ticks, each on one robot. Padding is zero."""

    seen: Tensor  # shape (N, T + 1, O)
    actions: Tensor  # shape (N, T, A), as they counted: with the noise, and clipped
    noise: Tensor  # shape (N, T, A)
    rewards: Tensor  # shape (N, T), as are the rest
    valid: Tensor  # whether the tick happened
    fell: Tensor
    followed: Tensor  # whether the next observation is that tick's outcome

    def __len__(self) -> int:
        return len(self.rewards)

    @classmethod
    def joined(cls, parts: Sequence["Episodes"]) -> "Episodes":
        """One after the other, padded to the longest."""

        def stacked(name: str) -> Tensor:
            rows = [row for part in parts for row in getattr(part, name)]
            return nn.utils.rnn.pad_sequence(rows, batch_first=True)

        return cls(*map(stacked, vars(parts[0])))

    @classmethod
    def lived(cls, experience: Experience, noise: Array) -> "Episodes":
        """One episode on the robot, with the noise that was drawn for it."""
        count = len(experience.rewards)
        valid, fell = torch.ones(1, count, dtype=torch.bool), torch.zeros(1, count) > 0
        fell[:, -1:] = experience.fell
        noise = np.vstack([noise, np.zeros((count, noise.shape[1]))])[:count]
        signals = experience.observations, experience.actions, noise, experience.rewards
        seen, actions, drawn, rewards = (as_tensor(each)[None] for each in signals)
        return cls(seen, actions, drawn, rewards, valid, fell, valid)


def logged_episodes(
    segments: Sequence[Segment], robot: Robot, reward: Reward, rng: np.random.Generator
) -> Episodes:
    """Overlapping cuts of any controller's logs, as the policy would have seen them.

    A log holds no goals, and the robot's response does not depend on them. So each cut is given
    one: drawn, or in hindsight the point that it reached.
    """
    rows, commands = _cut(segments, robot, rng)
    (count, ticks), joints, actions = commands.shape[:2], len(robot.joints), Actions(robot)
    goals = [draw_goal(robot, rng) for _ in range(count)]
    velocity, point = np.array([(goal.velocity, goal.point) for goal in goals]).swapaxes(0, 1)
    if robot.spec.task.kind == "reach":
        point[::2] = tip_position(robot, rows[::2, ticks * 2 // 3, :joints])
    idle = actions.command(np.zeros(actions.size))
    slopes = (actions.command(_PROBE * np.eye(actions.size)) - idle) / _PROBE
    acted = (commands - idle) @ np.linalg.pinv(slopes)
    observations, last = Observations(robot, actions), np.zeros((count, actions.size))
    seen, rewards, acceleration = [], [], np.zeros((count, joints))
    fell = np.zeros((count, ticks), dtype=bool)
    for index in range(ticks + 1):
        goal = Goal(np.full(count, index * robot.period), velocity, point)
        before = to_state(rows[:, index], joints)
        seen.append(observations.observe(before, goal, last))
        if index < ticks:
            after, action = to_state(rows[:, index + 1], joints), acted[:, index]
            if after.base is not None:
                fell[:, index] = robot.scene.has_fallen(after.base)
            rest = commands[:, index], acceleration, fell[:, index]
            rewards.append(reward(tick := Tick(robot, before, after, goal, action, last, *rest)))
            last, acceleration = action, tick.acceleration
    valid = torch.as_tensor((np.cumsum(fell, 1) - fell == 0) & (np.arange(ticks) >= RUN_UP))
    signals = np.stack(seen, 1), acted, 0 * acted, np.stack(rewards, 1)
    observed, given, noise, earned = map(as_tensor, signals)
    return Episodes(observed, given, noise, earned, valid, torch.as_tensor(fell) & valid, valid)


def _cut(
    segments: Sequence[Segment], robot: Robot, rng: np.random.Generator
) -> tuple[Array, Array]:
    """States (N, T + 1, R) and commands (N, T, J)."""
    lengths = np.array([len(segment.time) for segment in segments], dtype=int)
    held = min(round(robot.spec.task.hold_time / robot.period), LONGEST)
    # Half of the logs' ticks lie in stretches at least this long.
    usual = int(np.median(np.repeat(lengths, lengths))) if lengths.any() else 0
    if (ticks := min(RUN_UP + held, usual - 1)) < 2 * RUN_UP:
        raise InputError(
            f"the logs are in pieces of about {usual} ticks with states and commands. Accepted: "
            f"over {2 * RUN_UP}. See what nextstate inspect says"
        )
    firsts = np.cumsum(lengths) - lengths
    starts = [first + np.arange(n - ticks) for first, n in zip(firsts, lengths, strict=True)]
    count = min(max(_GOALS_PER_TICK * lengths.sum() // ticks, 2), _MOST_CUTS)
    chosen = rng.choice(np.concatenate(starts), (count, 1)) + np.arange(ticks + 1)
    rows = np.concatenate([segment_rows(segment) for segment in segments])
    return rows[chosen], np.concatenate([each.command for each in segments])[chosen[:, :-1]]
