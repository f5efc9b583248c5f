"""Gymnasium's MuJoCo runners, as Stable-Baselines3 exports them: a network and nothing else."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.policy.importers.configs import Context
from nextstate.policy.importers.reading import Interpretation, Term, one_if_equal, rate_of
from nextstate.robot.description.xml_reader import parse_xml

GYMNASIUM = "Gymnasium"
_EPISODE = 1000  # ticks
_HEADROOM = 2.0  # the motors' torque over the policy's, so that corrections have room


@dataclass(frozen=True)
class _Task:
    """What an environment has in its code."""

    frame_skip: int
    min_height: float | None = None  # m
    max_tilt: float = 1.5  # rad
    speed_clip: float | None = None
    alive: float = 0.0
    action_cost: float = 0.0
    start_noise: float = 0.0


_TASKS = {  # by the model's name
    "hopper": _Task(4, 0.7, 0.2, 10.0, 1.0, 1e-3, 5e-3),
    "walker2d": _Task(4, 0.8, 1.0, 10.0, 1.0, 1e-3, 5e-3),
    "cheetah": _Task(5, 0.2, action_cost=0.1, start_noise=0.1),
    "ant": _Task(5, 0.2, alive=1.0, action_cost=0.5, start_noise=0.1),
}


def read_gymnasium(context: Context) -> list[Interpretation]:
    """Readings if the network takes ``qpos`` and ``qvel``, and gives the motors' controls."""
    description, facts, network = context.description, context.facts, context.network
    name = parse_xml(description.urdf, description.path).attrib["name"]
    joints = [joint for joint in description.joints if joint not in facts.base_joints]
    is_runner = facts.base_joints or (name in _TASKS and description.floating_base)
    has_motors = set(facts.actuated) == set(joints) and len(joints) == network.output_size
    if (
        not is_runner
        or not has_motors
        or any(each.stiffness for each in description.hints.values())
    ):
        return []
    base, travel = (3 + 3, 1) if facts.base_joints else (7 + 6, 2)  # qpos and qvel; x, or x and y
    skip = base + 2 * len(joints) - network.input_size
    if skip not in (0, travel):
        return []
    tasks = [_TASKS[name]] if name in _TASKS else [_Task(steps) for steps in (4, 5, 2, 1)]
    return [_reading(task, joints, skip, name, context) for task in tasks]


def _reading(
    task: _Task, joints: list[str], skip: int, name: str, context: Context
) -> Interpretation:
    facts = context.facts
    period, clip = (
        task.frame_skip * facts.step,
        task.speed_clip and [-task.speed_clip, task.speed_clip],
    )
    terms: list[Term] = [
        {"term": "base_qpos", "params": {"skip": skip}},
        {"term": "joint_pos"},
        {"term": "base_qvel", "clip": clip},
        {"term": "joint_vel", "clip": clip},
    ]
    # Stable-Baselines3 clips an action in predict(), which its exports leave out.
    most = {joint: max(map(abs, facts.command_ranges.get(joint, [1.0]))) for joint in joints}
    action = {
        "scale": one_if_equal([facts.gears[joint] for joint in facts.actuated]),
        "clip": [-max(most.values()), max(most.values())],
        "joints": None if facts.actuated == joints else facts.actuated,
    }
    rewards = {
        "alive": task.alive,
        "action_cost": task.action_cost,
        "start_noise": task.start_noise,
    }
    base = {
        "height": facts.base_height or None,
        "min_height": task.min_height,
        "max_tilt": task.max_tilt,
    }
    origin = f"Gymnasium's {name}" if name in _TASKS else "a runner like Gymnasium's"
    return Interpretation(
        joints=joints,
        observations=terms,
        action=action,
        rate=rate_of(period),
        kind="effort",
        default_pose=[0.0] * len(joints),
        max_effort=[_HEADROOM * abs(facts.gears[joint]) * most[joint] for joint in joints],
        task={"kind": "run", "duration": round(_EPISODE * period, 6), **rewards},
        sections={"base": base, "command": {"adds_gravity": False}},
        assumptions=(
            f"The export describes nothing, and has the sizes of {origin}. It is taken to observe "
            f"qpos and qvel, and to act on every {task.frame_skip} steps",
            "max_effort is twice what the policy can ask for, which leaves room for corrections",
        ),
    )


class _Inert:
    """Stands in for each of a pickle's classes and functions, so that none of them runs."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, None

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        """A pickle fills an ordered dictionary so."""

    def __call__(self, *arguments: Any) -> "_Inert":
        return _Inert(*arguments)


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _Inert


def read_vecnormalize(path: Path) -> tuple[Array, Array, float]:
    """The mean, the standard deviation and the clip of a saved ``VecNormalize``."""
    try:
        with path.open("rb") as stream:
            saved = _InertUnpickler(stream).load().state
        if not saved["norm_obs"]:
            raise InputError(f"{path}: normalises only rewards. Leave --vecnormalize out")
        mean, variance = (_array(saved["obs_rms"].state[key]) for key in ("mean", "var"))
        return mean, np.sqrt(variance + float(saved["epsilon"])), float(saved["clip_obs"])
    except (InputError, OSError):
        raise
    except Exception as error:  # a pickle can be of any shape
        raise InputError(f"{path}: accepted is the file that VecNormalize.save writes") from error


def _array(saved: _Inert) -> Array:
    """From either way in which NumPy pickles an array of floats."""
    state: Any = saved.state
    data, kind = (state[4], state[2]) if state else saved.arguments[:2]
    return np.frombuffer(data, {"f4": "<f4", "f8": "<f8"}[kind.arguments[0]]).astype(float)
