"""Real scans through ``scene add``: how long it takes, and whether the result lies still."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array
from nextstate.robot.robot import load_robot
from nextstate.robot.spec import scene_editing
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target
from nextstate_benchmarks.suites import Request, Row, row

_SCANS = {  # the mass in kg is YCB's for the first two, and a guess for the others
    "mug": ("ycb/mug.obj", 0.118),
    "bottle": ("ycb/mustard_bottle.obj", 0.603),
    "screwdriver": ("google_scanned_objects/*Screwdriver*/model.obj", 0.1),
    "scissors": ("google_scanned_objects/*Scissors*/model.obj", 0.06),
}
_TABLE = {"box": [0.6, 0.6, 0.04], "position": [0.6, 0, 0.08]}
_BALL = 0.015  # m, its radius
_SECONDS = 5.0


def run(request: Request) -> Iterator[Row]:
    """Each scan stands on a table, in both engines."""
    for name, (pattern, mass) in _SCANS.items() if request.data else ():
        for mesh in Path(request.data or "", "scanned_meshes").glob(pattern):
            with TemporaryDirectory() as scratch:
                yield from _rows(name, mesh, mass, Path(scratch, "scene.yaml"))
            request.progress(f"{name}: imported")


def add_scan(mesh: Path, scene: Path, mass: float, **options: Any) -> dict[str, Any]:
    """Run the command as a user does, and give its JSON."""
    words = ["scene", "add", mesh, "--to", scene, "--mass", mass, "--json"]
    for option, value in options.items():
        words += [f"--{option}", *(value if isinstance(value, tuple) else [value])]
    command = [sys.executable, "-m", "nextstate", *map(str, words)]
    return dict(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))


def _rows(name: str, mesh: Path, mass: float, scene: Path) -> Iterator[Row]:
    scene.write_text(scene_editing.with_objects(scene, {"table": _TABLE}))
    started, used = time.monotonic(), sum(os.times()[2:4])
    added = add_scan(mesh, scene, mass)
    yield row("scans", name, "import", "seconds", time.monotonic() - started)
    yield row("scans", name, "import", "cpu_seconds", sum(os.times()[2:4]) - used)
    yield row("scans", name, "import", "parts", added["parts"])
    for engine in ("mujoco", "pybullet"):
        start, end = _left_alone(scene, engine)
        turn = Rotation.from_quat(end[3:]) * Rotation.from_quat(start[3:]).inv()
        yield row("scans", name, engine, "drift", float(np.linalg.norm(end[:3] - start[:3])))
        yield row("scans", name, engine, "turn", turn.magnitude())
    if name == "mug":
        above = np.add(added["position"], [0, 0, added["size"][2] + 2 * _BALL]).tolist()
        ball = {"sphere": _BALL, "mass": 0.01, "position": above}
        scene.write_text(scene_editing.with_objects(scene, {"ball": ball}))
        for engine in ("mujoco", "pybullet"):
            offset = _left_alone(scene, engine)[1][:3] - added["position"]
            is_inside = np.hypot(*offset[:2]) < 0.04 and _BALL < offset[2] < added["size"][2] / 2
            yield row("scans", name, engine, "ball_inside", is_inside)


def _left_alone(scene: Path, engine: str) -> tuple[Array, Array]:
    """The last object's pose in the file, and after a while beside an arm that holds still."""
    file = scene.with_name("robot.yaml")
    file.write_text(f"{load_robot('iiwa').path.read_text()}\nscene: {scene.name}\n")
    robot = load_robot(file)
    with closing(Target(make_engine(engine, robot), Gap())) as target:
        target.reset(0)
        for _ in range(round(_SECONDS / robot.period)):
            state = target.measure()
            back = 100 * (robot.home - state.position) - 20 * state.velocity
            target.step(robot.dynamics.inverse(state.position, state.velocity, back))
        return robot.object_poses[-1], target.true_objects()[-1]
