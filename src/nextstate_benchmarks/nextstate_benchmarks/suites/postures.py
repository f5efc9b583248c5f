"""A legged robot from the floor or the rope to walking and back. docs/results.md has the method."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import yaml

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import Base, EpisodePlan, Mode
from nextstate.policy.importers.importer import import_policy
from nextstate.policy.learned_runner import LearnedRunner
from nextstate.policy.repertoire import Repertoire
from nextstate.robot.robot import FILE_IN_FOLDER, Robot, load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.safety.alarm import Verdict
from nextstate.safety.legged_monitor import LeggedMonitor
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.playground_go1 import import_go1
from nextstate_benchmarks.suites import Request, row

TASKS = ("go1", "g1")
_FIRST_SEED = 1000  # those below were used in development
_G1 = Path("policies/unitree_rl_mjlab_g1")
_OTHER_GAINS = 1.2
_GAP = Gap(
    effects=[
        fx.Delay(seconds=0.02),
        fx.SensorNoise(position=2e-3, velocity=0.05),
        fx.ImuError(orientation=2e-3, angular_velocity=5e-3, acceleration=0.05),
    ]
)


def run(request: Request) -> dict[str, Any]:
    """Each cycle is a new run, with its own noise, velocity commands and moments of switching."""
    if request.data is None:
        raise InputError("--data: is missing. Accepted: the folder of third-party data")
    rows = []
    for task in filter(request.wants, TASKS):
        with tempfile.TemporaryDirectory() as folder:
            robot = two_policy_robot(task, request.data, Path(folder))
            seeds = range(_FIRST_SEED, _FIRST_SEED + (2 if request.quick else 20))
            with closing(InProcessRig(robot, _GAP, passive=True)) as rig:
                problems = [Cycle(rig, robot, seed).problem() for seed in seeds]
        for seed, problem in zip(seeds, problems, strict=True):
            request.progress(f"{task} {seed}: {problem or 'done'}")
        figures = {"cycles": len(problems), "completed": problems.count(None)}
        rows += [row(task, "20 ms, noise", "nextstate", *each) for each in figures.items()]
    return {"rows": rows}


def two_policy_robot(task: str, data: Path, folder: Path) -> Robot:
    """One that takes gains. Its second policy is the first, with stiffer drives."""
    own = folder / "own"
    if task == "go1":
        import_go1(data, own)
    else:
        import_policy(data / _G1 / "exported/policy.onnx", data / _G1 / "xmls/g1.xml", own)
    fields = yaml.safe_load((own / FILE_IN_FOLDER).read_text("utf-8"))
    fields["command"] = {"kind": "position", "interface": "impedance", "topic": "joint_command"}
    first = fields | {"policies": {"stiff": "stiff.yaml"}}
    (own / FILE_IN_FOLDER).write_text(yaml.safe_dump(first), "utf-8")
    for joint in fields["joints"]:
        joint["stiffness"] *= _OTHER_GAINS
    (own / "stiff.yaml").write_text(yaml.safe_dump(fields), "utf-8")
    return load_robot(own)


class Cycle:
    """Stand, walk, switch policy, walk on, and stop: a quadruped lies down, and a biped halts."""

    def __init__(self, rig: InProcessRig, robot: Robot, seed: int) -> None:
        self._rig, self._robot, self._rng = rig, robot, np.random.default_rng([seed, 0x9057])
        self._monitor = cast(LeggedMonitor, rig.monitor)
        rig.reset(seed)
        rig.planner.begin(EpisodePlan(seed))
        rig.planner.steer(None)
        self._now = 0.0

    def problem(self) -> str | None:
        """The first thing that goes wrong."""
        return next(filter(None, self._stages()), None)

    def _stages(self) -> Iterator[str | None]:
        monitor, planner = self._monitor, self._rig.planner
        yield self._run(0.5, Mode.DISARMED)
        yield self._ask(monitor.stand) or self._run(4.0, Mode.POSTURE)
        yield self._ask(monitor.arm) or self._walk()
        cast(Repertoire, cast(LearnedRunner, planner.runner).repertoire).select("")
        yield self._walk()
        if self._robot.legs.is_stable:
            yield self._ask(monitor.lie) or self._run(8.0, Mode.DISARMED)
        else:
            planner.steer(np.zeros(3))
            yield self._run(2.0, Mode.RUNNING) or self._ask(monitor.stop)

    def _walk(self) -> str | None:
        command = self._rng.uniform([0.5, -0.2, -0.5], [1.0, 0.2, 0.5])
        self._rig.planner.steer(command)
        start, seconds = self._place(), self._rng.uniform(2.5, 3.5)
        problem = self._run(seconds, Mode.RUNNING)
        is_slow = np.linalg.norm(self._place() - start) < command[0] * seconds / 2
        return problem or ("it went under half as far as it was asked to" if is_slow else None)

    def _place(self) -> Array:
        return self._rig.target.true_state().floating_base.position[:2]

    def _ask(self, request: Callable[[float], Verdict]) -> str | None:
        verdict = request(self._now)
        return None if verdict.ok else verdict.message

    def _run(self, seconds: float, ending: Mode) -> str | None:
        """Falls are judged on the true state: by tilt always, and by height under a policy."""
        robot, monitor = self._robot, self._monitor
        for _ in range(round(seconds / robot.period)):
            self._now = self._rig.tick().measurement.stamp
            base = self._rig.target.true_state().floating_base
            upright = base if monitor.mode.in_control else Base.upright(robot.scene.height)
            if robot.scene.has_fallen(replace(upright, orientation=base.orientation)):
                return f"it fell at {self._now:.1f} s ({monitor.mode.value}: {monitor.reason})"
        is_there = monitor.mode is ending or (ending.in_control and monitor.mode.in_control)
        return None if is_there else f"{monitor.mode.value} at {self._now:.1f} s: {monitor.reason}"
