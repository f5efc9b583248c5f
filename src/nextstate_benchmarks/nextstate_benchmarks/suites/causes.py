"""Whether ``gap`` names the largest of several effects first. docs/results.md has the method."""

from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from nextstate.core.arrays import Array, rms
from nextstate.core.ticks import EpisodePlan, State
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target
from nextstate.sysid.gap.causes import find_causes
from nextstate.sysid.offline.holdout import split_logs
from nextstate.sysid.offline.parameters import Parameters
from nextstate_benchmarks.suites import Request, row
from nextstate_benchmarks.suites.harm import robots

TASKS = ("drawn",)
_FIRST_SEED = 1000  # those below were used in development
_ARMS = ("iiwa", "panda", "xarm6")
_NOISE = fx.SensorNoise(position=1e-4, velocity=5e-3)
_SECONDS = 10.0  # of a log
_RUN_UP = 5  # ticks of commands that a delay keeps in flight


def run(request: Request) -> dict[str, Any]:
    """Torque-controlled arms take turns."""
    seeds = range(_FIRST_SEED, _FIRST_SEED + (2 if request.quick else 30))
    results = [try_gap(seed) for seed in seeds]
    for seed, (truth, named) in zip(seeds, results, strict=True):
        request.progress(f"{seed}: {', '.join(truth)}; named {', '.join(named)}")
    figures = {
        "gaps": len(results),
        "largest_first": sum(truth[:1] == named[:1] for truth, named in results),
        "first_is_present": sum(named[0] in truth for truth, named in results),
    }
    return {"rows": [row("drawn", "1 to 3 effects", "gap", *each) for each in figures.items()]}


def try_gap(seed: int) -> tuple[list[str], list[str]]:
    """The true effects and the named ones, each with the largest first."""
    arm = next(each for each in robots.ARMS if each.name == _ARMS[seed % len(_ARMS)])
    robot = robots.with_joints(robots.drafted(arm, "effort", None), rotor_inertia=arm.rotors)
    effects = _draw(np.random.default_rng([seed, 0xCA]), robot, arm.payload)
    with closing(InProcessRig(robot, Gap(effects=[*effects.values(), _NOISE]))) as rig:
        log = rig.run_episode(EpisodePlan(seed, _SECONDS)).log
    split = split_logs([replace(log, touching=None)], robot, "effort")
    windows = split.fitted, split.held_out
    ticks = round(windows[1].steps * windows[1].step / robot.period)
    unchanged = _open_loop(robot, Gap(), log, ticks)
    sizes = {
        name: rms(_open_loop(robot, Gap(effects=[effect]), log, ticks) - unchanged)
        for name, effect in effects.items()
    }
    verdict, rows = find_causes(robot, Parameters.described(robot), *windows)
    named = [verdict, *(each["cause"] for each in rows[1:] if each["size"])]
    return sorted(sizes, key=lambda name: -sizes[name]), named


def _draw(rng: np.random.Generator, robot: Robot, payload: float) -> dict[str, fx.AnyEffect]:
    size = rng.uniform(0.3, 1.0, 5).tolist()
    shares = rng.uniform(0.6, 1.0, (3, len(robot.joints)))
    torque = np.minimum(robot.max_effort, 300 * robot.inertia)
    every: dict[str, fx.AnyEffect] = {
        "payload": fx.Payload(mass=0.5 * payload * size[0]),
        "motor gain": fx.MotorGain(gain=(1 - 0.25 * size[1] * shares[0]).tolist()),
        "friction": fx.Friction(dry=(0.03 * size[2] * shares[1] * torque).tolist()),
        "delay": fx.Delay(seconds=0.03 * size[3]),
        "rotor inertia": fx.RotorInertia(
            inertia=(robot.rotor_inertia * (1 + size[4] * shares[2])).tolist()
        ),
    }
    return {str(name): every[name] for name in rng.choice(list(every), rng.integers(1, 4), False)}


def _open_loop(robot: Robot, gap: Gap, log: Log, ticks: int) -> Array:
    """Where stretches of the logged commands take a simulated target from the logged states."""
    assert log.command is not None and log.velocity is not None
    engine, ends = make_engine("pybullet", robot), []
    with closing(Target(engine, gap)) as target:
        for first in range(max(ticks, _RUN_UP + 1), len(log.time) - ticks, ticks):
            target.reset(0, log.position[first])
            for tick in range(first - _RUN_UP, first + ticks):
                if tick == first:
                    engine.set_state(State(log.position[first], log.velocity[first]))
                target.step(np.nan_to_num(log.command[tick]))
            ends.append(target.true_state().position)
    return np.array(ends)
