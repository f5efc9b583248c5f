"""Zhou, Paolini, Bagnell and Mason's 50 pushes of a block (ICRA 2016), through ``identify``'s fit.

It is fitted to every other push and scored on the rest, and then the other way round. Each model
gets the block's first pose and the finger's path, and predicts the last pose. ``true_feet`` and
``fitted_to_same`` know more than a user would, to show how much error no fit can remove.
"""

import gzip
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import trimesh
from scipy import constants

from nextstate.core.arrays import Array, rms
from nextstate.robot.collision.outline import turned
from nextstate.robot.rotations import rotation_matrix
from nextstate.robot.spec.scene_file import load_scene
from nextstate.sysid.pushes.fitting import fit, sliding_forces
from nextstate.sysid.pushes.identification import PushedObject
from nextstate.sysid.pushes.recordings import read_table
from nextstate_benchmarks.suites import Request, Row, row

_FILE = "contact/cmu_pushing/hardboard_30_90_30_30_30_90.txt.gz"
_MASS, _CORNERS = 1.518, [(0.0, 0.0), (0.15, 0.0), (0.0, 0.15)]  # kg; m
_FEET = [(0.03, 0.03), (0.09, 0.03), (0.03, 0.09)]  # as the authors state; no fit sees them
_HEADER = (
    "time,tool.x [mm],tool.y [mm],tool.yaw,object.x [mm],object.y [mm],object.yaw,force.x,force.y"
)
_SCENE = f"""format_version: 2
tool: {{link: finger, sphere: 0.001, position: [0, 0, 0]}}
objects:
  - {{name: block, mesh: block.obj, mass: {_MASS}, position: [0.6, 0, 0]}}
"""


def run(request: Request) -> Iterator[Row]:
    """``corners`` is how a simulator has the block: its weight on the corners of its underside."""
    if not request.data or not (request.data / _FILE).is_file():
        return
    with TemporaryDirectory() as scratch:
        table, scene = convert(request.data, Path(scratch))
        block = PushedObject(load_scene(scene), scene.parent, "block")
        pushes = block.pushes([read_table(table, "block")])
    halves, even = (pushes[::2], pushes[1::2]), block.described
    fits = [fit(even, block.outline, half) for half in halves]
    calibrated = [replace(each, feet=even.feet, tool_friction=even.tool_friction) for each in fits]
    models = {  # for each half
        "corners": [replace(even, feet=np.array(_CORNERS))] * 2,
        "even": [even] * 2,
        "even_calibrated": calibrated[::-1],
        "fitted": fits[::-1],
        "true_feet": [replace(each, feet=np.array(_FEET)) for each in fits[::-1]],
        "fitted_to_same": fits,
    }
    for method, chosen in models.items():
        scores = list(map(block.score, chosen, halves))
        for metric in scores[0]:
            yield row("real_pushes", "cmu", method, metric, rms([each[metric] for each in scores]))
    forces = np.concatenate(list(map(sliding_forces, fits, halves)))
    yield row("real_pushes", "cmu", "fitted", "friction", forces.mean() / (_MASS * constants.g))
    yield row("real_pushes", "cmu", "fitted", "force_scatter", forces.std() / forces.mean())
    yield row("real_pushes", "cmu", "fitted", "spread", (fits[0].spread + fits[1].spread) / 2)


def convert(data: Path, folder: Path) -> tuple[Path, Path]:
    """Write the pushes as a table, and the block as a scene."""
    words = iter(gzip.decompress((data / _FILE).read_bytes()).split())

    def take(count: int, width: int) -> Array:
        return np.array([float(next(words)) for _ in range(count * width)]).reshape(count, width)

    blocks = []
    for _ in range(int(next(words))):
        poses, sensor = take(2, 7), take(int(next(words)), 3)
        finger = take(int(next(words)), 8)
        rows = np.full((len(finger), 9), np.nan)
        rows[:, :4] = np.c_[finger[:, :3], _yaw(finger[:, 4:])]
        rows[[0, -1], 4:7] = np.c_[poses[:, :2], _yaw(poses[:, 3:])]
        # The sensor turns with the finger, and is mounted at 45 degrees, upside down.
        force = (sensor[:, 1:] - sensor[0, 1:]) @ np.array([[1, 1], [1, -1]]) / np.sqrt(2)
        force = np.transpose([np.interp(finger[:, 0], sensor[:, 0], each) for each in force.T])
        rows[:, 7:] = turned(force, rows[:, 3])
        blocks.append(rows)
    table, scene = folder / "pushes.csv", folder / "scene.yaml"
    np.savetxt(table, np.concatenate(blocks), "%.5f", ",", header=_HEADER, comments="")
    prism = [(x, y, z) for x, y in _CORNERS for z in (0.0, 0.02)]
    trimesh.convex.convex_hull(prism).export(folder / "block.obj")
    scene.write_text(_SCENE)
    return table, scene


def _yaw(wxyz: Array) -> Array:
    rotation = rotation_matrix(np.roll(wxyz, -1, axis=1))
    return np.asarray(np.arctan2(rotation[:, 1, 0], rotation[:, 0, 0]))
