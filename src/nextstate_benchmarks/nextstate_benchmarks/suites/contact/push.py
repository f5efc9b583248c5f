"""Pushing an object to a pose, with its friction and its mass each off by half.

The objects are the shipped block, the mug of ``pybullet_data``, and with ``--data`` a scanned
bottle. The meshes go through ``scene add``. Each trial starts from another pose.
"""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

import numpy as np
import yaml

from nextstate.control.model import Model
from nextstate.core.ticks import DIRECT, EpisodePlan, Layers
from nextstate.demo.baseline import BARE
from nextstate.robot.collision.outline import Outline
from nextstate.robot.robot import Robot, load_robot
from nextstate.robot.spec.policy import PolicySpec
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.scene_effects import ObjectError, PoseSensor
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.contact import setting
from nextstate_benchmarks.suites.contact.integrator import TUNINGS, IntegratorTuning
from nextstate_benchmarks.suites.contact.scans import add_scan

DISTANCE, ANGLE = 0.01, math.radians(5.0)  # within which a trial succeeds
_NAME = "block"
_SHIFT, _TURN = 0.04, math.radians(45.0)  # the most that a start is from the scene's
_SETTLED = 2.0  # s with the object at its goal and the tool at rest, after which a trial ends
_CAMERA = PoseSensor(position_noise=0.001, orientation_noise=0.01, delay=0.05)
_Method = Model | IntegratorTuning | None


@dataclass(frozen=True)
class Pushed:
    """Where the object truly is at the end."""

    distance: float  # m
    angle: float  # rad
    seconds: float
    stopped: str  # the monitor's reason, if it did

    @property
    def is_success(self) -> bool:
        """A run that the monitor stops has failed."""
        return self.distance < DISTANCE and self.angle < ANGLE and not self.stopped


def run(request: Request) -> Iterator[Row]:
    """The integrator is tuned on each arm, from other starts."""
    first, trials = setting.FIRST_SCORED_SEED, 2 if request.quick else 8
    results: dict[tuple[str, str], list[Pushed]] = {}
    with TemporaryDirectory() as scratch:
        robots = variants(Path(scratch), request.data)
        for arm in range(first, first + (1 if request.quick else 2)):
            gap = setting.worn(robots["block"], arm)
            methods: dict[str, tuple[Layers, _Method]] = {
                "direct": (DIRECT, None),
                "integrator": (BARE, tuned(robots["block"], gap, 1 if request.quick else 2)),
                "nextstate": (Layers(), model_of(robots["block"], gap, arm)),
            }
            for name, robot in robots.items():
                for method, chosen in methods.items():
                    runs = [push(robot, gap, 100 * arm + each, *chosen) for each in range(trials)]
                    results.setdefault((name, method), []).extend(runs)
                    request.progress(f"{name}, {method}: {[each.is_success for each in runs]}")
    for (name, method), runs in results.items():
        yield row("push", name, method, "success_rate", fmean(each.is_success for each in runs))
        yield row("push", name, method, "position_error", median(each.distance for each in runs))
        yield row("push", name, method, "angle_error", median(each.angle for each in runs))
        yield row("push", name, method, "seconds", median(each.seconds for each in runs))
        yield row("push", name, method, "stopped", sum(bool(each.stopped) for each in runs))


def variants(folder: Path, data: Path | None) -> dict[str, Robot]:
    """The shipped robot, and the same with each mesh in the block's place."""
    shipped = load_robot("push")
    meshes = {"mug": (Path(str(files("pybullet_data")), "objects", "mug.obj"), 0.3)}
    if data and (bottle := data / "scanned_meshes" / "ycb" / "mustard_bottle.obj").is_file():
        meshes["bottle"] = bottle, 0.603
    robots, (table, block) = {"block": shipped}, shipped.surroundings.objects
    for name, (mesh, mass) in meshes.items():
        empty = shipped.surroundings.model_copy(update={"objects": (table,)})
        scene, file = folder / f"{name}_scene.yaml", folder / f"{name}.yaml"
        scene.write_text(yaml.safe_dump(empty.model_dump(mode="json", exclude_unset=True)))
        add_scan(mesh, scene, mass, name=_NAME, position=block.position, topic=block.topic)
        file.write_text(shipped.path.read_text().replace("scenes/push.yaml", scene.name))
        robots[name] = load_robot(file)
    return robots


def model_of(robot: Robot, gap: Gap, seed: int) -> Model:
    """From free space."""
    spec = robot.spec.model_copy(update={"policy": PolicySpec()})
    tracking = Robot(spec, robot.description, robot.path)
    return setting.free_space_model(tracking.without_objects(), gap, seed)


def tuned(robot: Robot, gap: Gap, trials: int) -> IntegratorTuning:
    """The one that fails least, and then is quickest."""

    def cost(tuning: IntegratorTuning) -> float:
        runs = [push(robot, gap, seed, BARE, tuning) for seed in range(trials)]
        return sum(each.seconds + 1000 * (not each.is_success) for each in runs)

    return min(TUNINGS, key=cost)


def misjudged(seed: int) -> ObjectError:
    """Four seeds in a row have each pairing of half and one and a half times."""
    x, y, yaw = np.random.default_rng([seed, 0x905]).uniform(-1, 1, 3) * (_SHIFT, _SHIFT, _TURN)
    friction, mass = 0.5 + seed % 2, 0.5 + seed // 2 % 2
    return ObjectError(name=_NAME, shift=(x, y, 0), rpy=(0, 0, yaw), friction=friction, mass=mass)


def push(robot: Robot, gap: Gap, seed: int, layers: Layers, method: _Method) -> Pushed:
    """One trial, on the other engine."""
    gap = Gap(effects=[*gap.effects, misjudged(seed), _CAMERA])
    goal = np.array(robot.spec.policy.observations[1].params["values"])
    outline = Outline(robot.surroundings.objects[-1], robot.scene_folder)

    def judged(seconds: float) -> Pushed:
        pose = rig.target.true_objects()[-1]
        angle = abs(math.remainder(float(outline.yaw(pose[3:]) - goal[2]), math.tau))
        is_upright = np.hypot(*pose[3:5]) < 0.05
        stopped = "" if rig.monitor.mode.in_control else rig.monitor.reason
        return Pushed(
            math.dist(pose[:2], goal[:2]), angle if is_upright else math.pi, seconds, stopped
        )

    with closing(InProcessRig(robot, gap, setting.other_engine(robot))) as rig:
        if isinstance(method, IntegratorTuning):
            method.install(rig, robot)
        else:
            rig.use_model(method)
        resting, since = np.zeros(3), 0.0
        for step in rig.steps(EpisodePlan(seed, robot.spec.task.duration, layers=layers)):
            now, tool = step.measurement.stamp, robot.tool_position(step.measurement.state.position)
            if math.dist(tool, resting) > 0.005:
                resting, since = tool, now
            if now > since + _SETTLED and judged(since).is_success:
                return judged(since)
        return judged(robot.spec.task.duration)
