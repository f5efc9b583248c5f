"""The reach demo's target, and how an attempt is judged. Only these know where the duck is."""

import math
from typing import Any

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Outcome
from nextstate.robot.robot import Robot
from nextstate.robot.spec.scene_file import UNSEEN
from nextstate.runtime.rig import Episode
from nextstate.sim.gaps.camera_effects import Appearance, CameraError
from nextstate.sim.gaps.gap import Gap, demo_gap
from nextstate.sim.gaps.scene_effects import ObjectError

TOLERANCE = 0.015  # m
TIME_LIMIT = 2.5  # s
_ABOVE = np.array([0.0, 0.0, 0.07])  # m from the duck's middle to the goal


def reach_gap(robot: Robot, seed: int) -> Gap:
    """The worn arm of the other demos, with a cheap camera that was calibrated by hand."""
    rng = np.random.default_rng([seed, 0x2EAC])
    shift, tilt = (rng.uniform(-most, most, 3).tolist() for most in (0.002, 0.005))
    lens = {"noise": 0.02, "blur": 0.7, "exposure": 0.9, "distortion": [-0.03], "delay": 0.06}
    return demo_gap(robot, seed).plus(
        ObjectError(name="duck", scatter=(0.07, 0.11, 0.0), spin=math.pi),
        Appearance(textures=["room", "table"], light=True),
        CameraError(shift=shift, rpy=tilt, **lens),
    )


def true_duck(robot: Robot, gap: Gap, seed: int) -> Array:
    """Its frame in the run with a seed, shape (4, 4)."""
    frame: Array = gap.conditions(robot, 0.0, seed).object_moves[0].copy()
    frame[:3, 3] += robot.object_poses[0, :3]
    return frame


def judge(robot: Robot, gap: Gap, seed: int, run: Episode) -> dict[str, Any]:
    """In m: how far the tip ends from the goal, and the median error of the encoder's poses."""
    truth, tip = true_duck(robot, gap, seed)[:3, 3], robot.tool_position(run.log.position[-1])
    seen = (run.log.objects or {}).get("duck", np.empty((0, 8)))
    errors = np.linalg.norm(seen[seen[:, 7] < UNSEEN, :3] - truth, axis=1)
    error, stopped = math.dist(tip, truth + _ABOVE), run.outcome is not Outcome.COMPLETED
    return {
        "seed": seed,
        "reached": error <= TOLERANCE and not stopped,
        "error": error,
        "camera_error": float(np.median(errors)) if len(errors) else None,
        "stopped": stopped,
    }
