"""The trainer's speed beside Stable-Baselines3's PPO as it comes, on Hopper."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mujoco
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from nextstate.learning.descent import training_device
from nextstate.rl.job import Job, usable_cores
from nextstate.rl.recipe import Recipe
from nextstate.rl.settings import PpoSettings
from nextstate.rl.trainer import train
from nextstate.robot.robot import load_robot
from nextstate_benchmarks.suites import row

TASK = "throughput"


def run(quick: bool, progress: Callable[[str], None]) -> dict[str, list[Any]]:
    """The same robots, network, rollouts and updates, one after the other."""
    progress("throughput: training Hopper with both")
    settings = PpoSettings()
    steps = (10 if quick else 50) * settings.robots * settings.horizon
    with tempfile.TemporaryDirectory() as name:
        recipe, folder = Recipe(steps=steps, checks=1, ppo=settings), Path(name)
        job = Job(load_robot("hopper"), recipe, folder / "recipe.yaml", folder / "run")
        speeds = {"nextstate": train(job)["steps_per_second"], "sb3": _plain(settings, steps)}
    rows = [row(TASK, "none", name, "steps_per_second", speed) for name, speed in speeds.items()]
    note = (
        f"throughput: on {usable_cores()} core(s). Gymnasium's Hopper was given our integrator, "
        "which costs a quarter of its own."
    )
    return {"rows": rows, "notes": [note]}


def _plain(settings: PpoSettings, steps: int) -> float:
    environments: Any = make_vec_env("Hopper-v5", settings.robots, seed=0)
    for each in environments.envs:
        each.unwrapped.model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    ppo = PPO(
        "MlpPolicy",
        VecNormalize(environments),
        n_steps=settings.horizon,
        batch_size=settings.batch,
        n_epochs=settings.epochs,
        policy_kwargs={"net_arch": settings.layers, "activation_fn": torch.nn.ELU},
        device=training_device(),
    )
    started = time.monotonic()
    ppo.learn(steps)
    speed = steps / (time.monotonic() - started)
    environments.close()
    return speed
