"""The reach demo's report: what each half adds, and what the camera saw."""

import base64
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial import ConvexHull

from nextstate.core.arrays import Array
from nextstate.logs.bags.images import extract_images
from nextstate.logs.log import Log
from nextstate.report import page
from nextstate.robot.cameras import mounts_of
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import frame_of_pose
from nextstate.robot.spec.scene_file import UNSEEN
from nextstate.robot.visuals import object_meshes
from nextstate.vision.camera import calibration_of
from nextstate.vision.images import image_files, read_image

_SHOWN = 4  # attempts, which are the first and not the best


class Condition(NamedTuple):
    """Which halves are in use."""

    label: str
    colour: str
    estimator: str  # the folder of the one in use
    has_model: bool


CONDITIONS = {
    "neither": Condition("neither", page.RED, "plain", False),
    "vision": Condition("randomised vision alone", page.AMBER, "randomised", False),
    "dynamics": Condition("the inverse model alone", page.GREEN, "plain", True),
    "both": Condition("both", page.BLUE, "randomised", True),
}


class Attempt(NamedTuple):
    """One scored episode."""

    result: dict[str, Any]
    log: Log
    bag: Path
    duck: Array  # its true frame


def headline(summary: dict[str, Any]) -> str:
    """The result in two sentences."""
    count = {name: sum(a["reached"] for a in each) for name, each in summary["attempts"].items()}
    return (
        f"The arm comes within {100 * summary['tolerance']:g} cm of its goal in {count['both']} of "
        f"{len(summary['attempts']['both'])} attempts. With randomised vision alone it does in "
        f"{count['vision']}, with the inverse model alone in {count['dynamics']}, and with neither "
        f"in {count['neither']}."
    )


def write_reach_report(
    path: Path, robot: Robot, summary: dict[str, Any], attempts: dict[str, list[Attempt]]
) -> None:
    """The estimators' folders are beside the page."""
    sheets = {
        name: base64.b64encode((path.parent / name / "estimator/renders.png").read_bytes()).decode()
        for name in ("plain", "randomised")
    }
    page.write_page(
        path,
        "demo_reach.html",
        headline=headline(summary),
        summary=summary,
        rows=[_row(CONDITIONS[name].label, each) for name, each in summary["attempts"].items()],
        errors=_errors(summary),
        views=_views(robot, attempts),
        sheets=sheets,
    )


def _row(label: str, results: list[dict[str, Any]]) -> list[str]:
    def median(key: str) -> str:
        known = [each[key] for each in results if each[key] is not None]
        return f"{1e3 * np.median(known):.1f}" if known else "none"

    reached, stopped = (sum(each[key] for each in results) for key in ("reached", "stopped"))
    medians = map(median, ("error", "camera_error"))
    return [label, f"{reached} of {len(results)}", *medians, str(stopped)]


def _errors(summary: dict[str, Any]) -> Figure:
    figure = page.new_figure()
    axes = figure.subplots()
    for place, (name, results) in enumerate(summary["attempts"].items()):
        for aside, each in zip(np.linspace(-0.3, 0.3, len(results)), results, strict=True):
            mark = "x" if each["stopped"] else "o"
            axes.plot(place + aside, 1e3 * each["error"], mark, color=CONDITIONS[name].colour)
    axes.axhline(1e3 * summary["tolerance"], color="black", linestyle="--", linewidth=1)
    axes.set_xticks(range(len(CONDITIONS)), [each.label for each in CONDITIONS.values()])
    axes.set(yscale="log", ylabel="from the goal (mm)")
    page.plain_log_ticks(axes)
    return figure


def _views(robot: Robot, attempts: dict[str, list[Attempt]]) -> Figure:
    """Each column is one seed."""
    rows = [("dynamics", 0, "plain, first"), ("both", 0, "randomised, first")]
    rows.append(("both", -1, "randomised, last"))
    count = min(_SHOWN, len(attempts["both"]))
    figure = page.new_figure(height=20.5 / max(count, 3))
    grid = figure.subplots(len(rows), count, squeeze=False)
    for panels, (name, which, label) in zip(grid, rows, strict=True):
        for axes, attempt in zip(panels, attempts[name], strict=False):
            _view(axes, robot, attempt, which)
        panels[0].set_ylabel(label)
    return figure


def _view(axes: Axes, robot: Robot, attempt: Attempt, which: int) -> None:
    """An image of the bag, with the outline of the duck where the encoder placed it from that."""
    (mount,), log = mounts_of(robot), attempt.log
    with TemporaryDirectory() as folder:
        extract_images(attempt.bag, "", Path(folder), lambda text: None)
        file = image_files(Path(folder))[which]
        axes.imshow(read_image(file))
    axes.set(xticks=[], yticks=[])
    axes.set_autoscale_on(False)
    stamp = log.time[0] + int(file.stem) / mount.spec.rate
    rows = (log.objects or {}).get("duck", np.full((len(log.time), 8), UNSEEN))
    if not len(poses := rows[np.abs(log.time - rows[:, 7] - stamp) < robot.period / 2]):
        axes.text(8, 22, "not found", color="white", bbox={"color": "black"})
        return
    eye = mount.frame(robot, log.position[np.abs(log.time - stamp).argmin()])
    seen = np.linalg.inv(eye) @ frame_of_pose(poses[0])
    points = np.vstack([m.vertices for m in object_meshes(robot, robot.surroundings.objects[0])])
    pixels = calibration_of(mount).project(points @ seen[:3, :3].T + seen[:3, 3])
    axes.fill(*pixels[ConvexHull(pixels).vertices].T, fill=False, color="white", linewidth=1.2)
    error = 1e3 * np.linalg.norm(poses[0, :3] - attempt.duck[:3, 3])
    axes.text(8, 22, f"{error:.0f} mm off", color="white", bbox={"color": "black"})
