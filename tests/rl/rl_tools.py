"""Small runs on the benchmark's lift: a 1 kg carriage on a vertical rail."""

from contextlib import closing

import numpy as np

from nextstate.core import schema
from nextstate.logs.log import Log
from nextstate.rl.actors import Acting, Actor
from nextstate.rl.job import Job
from nextstate.rl.part import Method, Part
from nextstate.rl.recipe import Recipe
from nextstate.rl.trainer import train
from nextstate.robot.robot import load_robot
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target
from nextstate_benchmarks.suites.training.tasks import ROBOTS

LIFT = ROBOTS / "lift.yaml"
PPO = {"robots": 64, "horizon": 16, "epochs": 6, "discount": 0.9, "learning_rate": 0.005}
PPO |= {"layers": [32, 32], "noise": 0.22}
STRIDE = 64 * 16


def make_job(folder, *methods, robot=LIFT, logs=(), rollouts=2, ppo=(), **fields):
    data = {"steps": rollouts * STRIDE, "checks": 1, "ppo": PPO | dict(ppo), **fields}
    recipe = schema.validate(Recipe, {**data, "methods": list(methods)}, "recipe")
    return Job(load_robot(robot), recipe, folder / "recipe.yaml", folder / "run", logs, cores=1)


class Servoing(Actor):
    """A PD law that carries a load of so many kg."""

    def __init__(self, load):
        super().__init__()
        self.bias = 0.0981 * load

    def forward(self, seen, memory):
        return 0.6 * seen[:, :1] - 0.22 * seen[:, 2:] + self.bias, memory


class Witness(Part):
    """Sees what the other parts have done."""

    def before_update(self, learner, buffer):
        self.advantages, self.returns = buffer.advantages.copy(), buffer.returns.copy()

    def finish(self, learner, actor):
        self.learner, self.actor = learner, actor
        return actor


def witnessed(job):
    """Train, and give the witness with the summary."""
    witness = Witness(Method(kind="witness"), job)
    job.parts.append(witness)
    witness.summary = train(job)
    return witness


def mean_reward(job, actor, before_step=lambda world: None, ticks=70):
    with closing(job.new_world(32, 5)) as world:
        world.reset()
        acting, rewards = Acting(actor, world.size), []
        for _ in range(ticks):
            before_step(world)
            rewards.append(world.step(acting(world.observation, world.restarted)))
    return np.mean(rewards)


def lift_log(*effects, seconds=12.0, seed=0):
    """A soft servo with a dithered force follows random heights."""
    robot, rng, rows = load_robot(LIFT), np.random.default_rng(seed), []
    with closing(Target(make_engine("mujoco", robot), Gap(effects=list(effects)))) as target:
        dither = goal = 0.0
        for tick in range(round(seconds / robot.period)):
            goal = rng.uniform(-1.5, 1.5) if tick % 20 == 0 else goal
            state, dither = target.measure(), 0.7 * dither + rng.normal(0.0, 4.0)
            command = 15 + 12 * (goal - state.position) - 4 * state.velocity + dither
            rows.append((state.position, state.velocity, command))
            target.step(command)
    position, velocity, command = np.array(rows).swapaxes(0, 1)
    time = robot.period * np.arange(len(rows))
    return Log("lift", robot.joints, time, position, velocity, command=command)
