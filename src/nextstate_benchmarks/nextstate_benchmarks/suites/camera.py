"""``bench camera``: the encoder node at 640 x 480, and the control loop beside it."""

import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml

from nextstate.core.errors import InputError
from nextstate.demo.reach.cell import train_estimator, write_cell
from nextstate.robot.robot import load_robot
from nextstate.runtime.ros_support import ros_unavailable_reason
from nextstate.sim.cameras.cameras import Cameras
from nextstate.sim.gaps.camera_effects import Appearance, CameraError
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.scene_sensors import Stage
from nextstate.vision.images import Rgb
from nextstate.vision_training.recipe import Recipe
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.latency import subjects
from nextstate_benchmarks.suites.latency.round_trips import Sample

TASKS = ("encoder",)
RESUMES = True
_VGA = {"width": 640, "height": 480, "k": [520, 0, 319.5, 0, 520, 239.5, 0, 0, 1]}
_IMAGES = 31  # over a second of them, since a repeated image would be taken for a frozen camera
_SETTLING, _DRAINING = 1.5, 0.3  # s for blending in after arming, and for the last commands


def run(request: Request) -> dict[str, Any]:
    """The estimator has ``vision train``'s defaults, but for fewer steps."""
    if reason := ros_unavailable_reason():
        raise InputError(f"the suite 'camera' needs ROS 2: {reason}")
    notes: list[str] = []
    with tempfile.TemporaryDirectory() as scratch:
        cell = (request.results or Path(scratch)).absolute() / "cell"
        if not cell.exists():
            write_cell(cell)
            (cell / "wrist.yaml").write_text(yaml.safe_dump(_VGA))
        if not (cell / "estimator").exists():
            train_estimator(cell, Recipe(steps=150 if request.quick else 250), request.progress)
        request.progress("Training the iiwa's model")
        files = subjects.iiwa(notes).write(Path(scratch))
        rows = measure(files, cell, _images(cell), 8.0 if request.quick else 30.0)
    notes.append("The graph is that of `up hardware` with a recording, and images come at 30 Hz.")
    return {"rows": rows, "notes": notes}


def measure(
    files: tuple[Path, Path, Path], cell: Path, images: Sequence[Rgb], seconds: float
) -> list[Row]:
    """The arm of a robot file, a gap and a model exercises, first without images."""
    from nextstate_benchmarks.graph.timing.camera import TimedCameraGraph  # needs ROS

    period, windows = load_robot(_add_camera(files[0], cell)).period, {}
    with closing(TimedCameraGraph(*files, "separate")) as graph:
        phases: dict[str, Callable[[], None]] = {"no_images": lambda: time.sleep(seconds)}
        figures: dict[str, dict[str, float]] = {"no_images": {}, "encoder": {}}
        phases["encoder"] = lambda: figures["encoder"].update(graph.stream(images, seconds))
        for name, phase in phases.items():
            graph.arm()
            time.sleep(_SETTLING)
            started = time.monotonic()
            phase()
            windows[name] = started, time.monotonic()
            time.sleep(_DRAINING)
        trips = graph.finish()
    return [
        row("encoder", "demo", name, *each)
        for name, window in windows.items()
        for each in (figures[name] | Sample.of(trips, window, period).figures()).items()
    ]


def _add_camera(robot_file: Path, cell: Path) -> Path:
    """On the wrist, since the encoder then has to follow the joint states too."""
    scene = yaml.safe_load((cell / "scene.yaml").read_text())
    camera = scene["cameras"][0] | {"camera_info": str(cell / "wrist.yaml"), "repeats": True}
    finder = {"camera": camera["name"], "model": str(cell / "estimator")}
    far_away = {"name": "duck", "sphere": 0.05, "position": [3, 0, 0.05], "found_by": finder}
    file = robot_file.with_name("scene.yaml")
    file.write_text(yaml.safe_dump({"cameras": [camera], "objects": [far_away]}))
    robot_file.write_text(
        yaml.safe_dump(yaml.safe_load(robot_file.read_text()) | {"scene": file.name})
    )
    return robot_file


def _images(cell: Path) -> list[Rgb]:
    """The reach demo's first view, on other tables."""
    robot = load_robot(cell / "robot.yaml")
    gap = Gap().plus(Appearance(textures=["table"]), CameraError(noise=0.01))
    with closing(Cameras(robot, gap, "pybullet")) as cameras:
        stages = (Stage(0, seed, robot.home, robot.object_poses) for seed in range(_IMAGES))
        return [cameras.look(stage)[0].image for stage in stages]
