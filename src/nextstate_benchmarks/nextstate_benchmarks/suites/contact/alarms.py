"""Alarms while the arm wipes as it should, and stops when it collides meanwhile.

The arms are those of the wiping task, with a model from 16 s of free motion.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from nextstate.control.model import Model
from nextstate.core.ticks import Layers
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.scene_effects import ObjectError
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.contact import setting, wipe
from nextstate_benchmarks.suites.safety.arms import Draw
from nextstate_benchmarks.suites.safety.contact import trained_model

_HIT, _HIT_TIME = 4.0, 0.5  # s into the wiping, and for how long
_PUSH = 60.0  # N
_TOO_HIGH = 0.05  # m by which the board stands above where the scene has it
_SHEDDING = 1.0  # s after a stop


@dataclass(frozen=True)
class Watched:
    """What the monitor made of one run."""

    alarms: int  # of a change or a fault
    stopped_at: float | None  # s
    felt_at: float | None  # s, when the board first pushed
    left: float  # N with which the fallback presses


def run(request: Request) -> Iterator[Row]:
    """Each arm wipes freely over two boards, and then meets each kind of collision."""
    first, robots = setting.FIRST_SCORED_SEED, wipe.variants()
    results: dict[tuple[str, str], list[Watched]] = defaultdict(list)
    for seed in range(first, first + (1 if request.quick else 2)):
        gap = setting.worn(robots["path"], seed)
        models = {
            robot.servo.is_identity: trained_model(
                Draw(name, robot.without_objects().without_collisions(), gap, robot.home), seed
            )
            for name, robot in robots.items()
            if name != "policy"
        }
        for name, robot in robots.items():
            model = models[robot.servo.is_identity]
            for board, known in enumerate((model, None), 2 * seed):
                flawed = gap.plus(wipe.misplaced(board))
                results[name, "none"].append(watch(robot, flawed, known, board))
            for kind, effect in _collisions(robot, seed).items():
                results[name, kind].append(watch(robot, gap.plus(effect), model, seed))
            request.progress(f"{name}, seed {seed}")
    for (name, kind), runs in results.items():
        yield from _rows(f"{name}, collision: {kind}", kind, runs)


def watch(robot: Robot, gap: Gap, model: Model | None, seed: int) -> Watched:
    """One run, which ends a while after a stop."""
    stopped_at = felt_at = None
    with closing(InProcessRig(robot, gap, setting.other_engine(robot))) as rig:
        rig.use_model(model)
        for tick, force in enumerate(wipe.pressing_forces(rig, robot, seed, Layers())):
            if felt_at is None and force > 0:
                felt_at = tick * robot.period
            if not rig.monitor.mode.in_control:
                stopped_at = tick * robot.period
                break
        forces = []
        for _ in range(round(_SHEDDING / robot.period) if stopped_at else 1):
            rig.tick()
            forces.append(float(np.linalg.norm(rig.target.tool_wrench()[:3])))
        alarms = sum(each.kind in ("change", "fallback") for each in rig.monitor.take_alarms())
    return Watched(alarms, stopped_at, felt_at, fmean(forces[-len(forces) // 4 :]))


def _collisions(robot: Robot, seed: int) -> dict[str, fx.AnyEffect]:
    angle = np.random.default_rng([seed, 0xC01]).uniform(0, 2 * np.pi)
    level, end = (_PUSH * np.cos(angle), _PUSH * np.sin(angle), 0.0), _HIT + _HIT_TIME
    elbow, wrist = robot.links[3], robot.payload_link
    return {
        "elbow": fx.Push(force=level, link=elbow, start=_HIT, end=end),
        "wrist": fx.Push(force=level, link=wrist, start=_HIT, end=end),
        "board too high": ObjectError(name="board", shift=(0.0, 0.0, _TOO_HIGH)),
    }


def _rows(gap: str, kind: str, runs: list[Watched]) -> Iterator[Row]:
    stops = [each for each in runs if each.stopped_at is not None]
    figures = {"runs": float(len(runs)), "stopped": len(stops)}
    if kind == "none":
        figures["false_alarms"] = sum(each.alarms for each in runs)
    elif stops:
        began = [(each.felt_at or 0.0) if kind == "board too high" else _HIT for each in stops]
        delays = [(each.stopped_at or 0.0) - at for each, at in zip(stops, began, strict=True)]
        figures |= {"worst_delay": max(delays), "force_in_fallback": max(x.left for x in stops)}
    for metric, value in figures.items():
        yield row("alarms", gap, "nextstate", metric, value)
