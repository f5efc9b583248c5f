"""A walker's episodes under the whole stack, and what they show of its speed."""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.core import schema
from nextstate.core.arrays import Array
from nextstate.core.ticks import DIRECT, Base, EpisodePlan, Layers
from nextstate.rl.job import Job
from nextstate.rl.recipe import Recipe
from nextstate.rl.trainer import train
from nextstate.robot.robot import Robot, load_robot
from nextstate.robot.rotations import into_body, rotation_matrix
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps.gap import Gap

STACKS = {"": DIRECT, "+inverse": Layers()}  # by the ending of a method's name; with no model


def trained(robot: Robot, recipe: dict[str, Any], folder: Path) -> tuple[Robot, dict[str, float]]:
    """The robot with its new policy, and what that cost."""
    job = Job(robot, schema.validate(Recipe, recipe, folder.name), folder / "recipe.yaml", folder)
    processor, wall = time.process_time(), time.monotonic()
    summary = train(job)
    costs = {
        "simulator_steps": summary["simulator_steps"],
        "training_seconds": time.process_time() - processor,
        "wall_seconds": time.monotonic() - wall,
    }
    return load_robot(summary["robot"]), costs


def velocities(robot: Robot, gap: Gap, plan: EpisodePlan, engine: str | None = None) -> Array:
    """The true forward, sideways and turning velocity on each tick, shape (N, 3).

    They are NaN from when the robot falls, or the monitor stops it. A planar robot's forward is x.
    """
    found = np.full((round(plan.duration / robot.period), 3), np.nan)
    with closing(InProcessRig(robot, gap, engine)) as rig:
        rows = []
        for step in rig.steps(plan):
            base = rig.target.true_state().floating_base
            if robot.scene.has_fallen(base) or (
                rig.planner.has_started and not step.mode.in_control
            ):
                break
            rows.append(base.row())
    bases = Base.of(np.reshape(rows[: len(found)], (-1, Base.SIZE)))
    own = into_body(rotation_matrix(bases.orientation), bases.velocity)
    found[: len(own), :2] = (bases.velocity if robot.scene.planar else own)[:, :2]
    found[: len(own), 2] = bases.angular_velocity[:, 2]
    return found
