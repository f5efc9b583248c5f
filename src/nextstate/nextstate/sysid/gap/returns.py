"""The gap in a policy's return, and the simulation lemma's bound on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.policy.tracking.task import random_sines
from nextstate.policy.tracking.tracker import Tracker
from nextstate.robot.robot import Robot
from nextstate.sysid.excitation.conditioning import sample
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.replay import replay
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.windows import Windows, margins

_EPISODES, _SECONDS, _MOST_TICKS = 8, 2.0, 500
_TOLERANCE = 0.05  # rad or m of RMS tracking error, at which a tick's reward is 1/e

ASSUMPTIONS = (
    f"The return is the mean reward over {_EPISODES} episodes of the task. A tick's reward is "
    f"exp(-(RMS tracking error / {_TOLERANCE})^2), from 0 to 1.",
    "The identified model stands in for the robot, so what it misses is in neither figure.",
    "Both models add the same Gaussian noise to each tick's velocities, as large as the identified "
    "model's one-step error. Positions are taken to follow from velocities.",
    "Epsilon is the largest total variation distance between their next states, over the states "
    "that these episodes visited. The lemma asks for the largest over all states.",
    "The bound is the mean of 1 - (1 - epsilon)^t over the ticks t. It nears 1, and then says "
    "nothing, once the models differ in one step by about as much as the noise.",
)


def return_gap(
    robot: Robot, described: Parameters, identified: Parameters, noise: Array
) -> dict[str, Any]:
    """The robot file's tracker on both models. ``noise`` (J,) is a velocity's, on each tick."""
    noise, ticks = np.maximum(noise, 1e-6), min(round(_SECONDS / robot.period) + 1, _MOST_TICKS)
    episodes = _Episodes(robot.without_collisions(), RigidBody(robot), noise, ticks)
    simulated, _ = episodes.run(described, None)
    expected, distance = episodes.run(identified, described)
    epsilon = float(special.erf(distance / np.sqrt(8)))  # of two Gaussians so far apart
    return {
        "policy": robot.spec.policy.kind,
        "seconds": ticks * robot.period,
        "simulator": simulated,
        "identified": expected,
        "gap": simulated - expected,
        "epsilon": epsilon,
        "bound": lemma_bound(epsilon, ticks),
        "assumptions": list(ASSUMPTIONS),
    }


def lemma_bound(epsilon: float, ticks: int) -> float:
    """Two runs can be coupled so that they part with a chance of at most ``epsilon`` a tick."""
    return float(np.mean(1 - (1 - epsilon) ** np.arange(ticks)))


@dataclass(frozen=True)
class _Episodes:
    """Seeded draws of the task, side by side, each starting on its trajectory."""

    robot: Robot
    rigid: RigidBody
    noise: Array
    ticks: int

    def run(self, model: Parameters, other: Parameters | None) -> tuple[float, float]:
        """The mean reward, and the farthest that ``other`` would have stepped off, in noises."""
        robot, rng, policy = self.robot, np.random.default_rng(0x4E7), Tracker(self.robot)
        tasks = [random_sines(robot, 2 * seed) for seed in range(_EPISODES)]
        start = np.concatenate([sample(task, np.zeros(1)) for task in tasks], axis=1)
        position, velocity = start[:2]
        past, future = margins(robot.period)
        commands = np.zeros((_EPISODES, past + self.ticks + future, len(robot.joints)))
        reward, farthest = 0.0, 0.0
        for tick in range(self.ticks):
            goals = [task.at(tick * robot.period) for task in tasks]
            error = position - np.array([goal.position for goal in goals])
            reward += np.exp(-np.mean(error**2, axis=1) / _TOLERANCE**2).mean() / self.ticks
            actions = np.array(list(map(policy.act, map(State, position, velocity), goals)))
            limits = (
                robot.servo.command(s * robot.max_effort, State(position, velocity))
                for s in (-1, 1)
            )
            commands[:, past + tick if tick else 0 :] = np.clip(actions, *limits)[:, None]
            window = self._window(position, velocity, commands[:, tick : tick + past + 1 + future])
            step = replay(self.rigid, model, window)
            if other is not None:
                apart = (replay(self.rigid, other, window).velocity - step.velocity)[:, 1]
                farthest = max(farthest, float(np.linalg.norm(apart / self.noise, axis=1).max()))
            kick = self.noise * rng.standard_normal(position.shape)
            position = step.position[:, 1] + robot.period / 2 * kick
            velocity = step.velocity[:, 1] + kick
        return float(reward), farthest

    def _window(self, position: Array, velocity: Array, commands: Array) -> Windows:
        return Windows(
            step=self.robot.period,
            log=np.zeros(_EPISODES, dtype=np.int64),
            time=np.zeros(_EPISODES),
            position=np.stack([position] * 2, axis=1),
            velocity=np.stack([velocity] * 2, axis=1),
            command=commands,
            powered=np.ones((_EPISODES, 1)),
            heading=np.sign(velocity),
            rest_speed=np.zeros_like(velocity),
            past=np.empty((_EPISODES, 0, 2, position.shape[1])),
            base=np.empty((_EPISODES, 2, 0)),
        )
