"""The peg demo's report: a film of each attempt, with the hole from close by."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont, ImageSequence

from nextstate.core.arrays import Array
from nextstate.logs.log import Log
from nextstate.report import page
from nextstate.report.demo import METHODS
from nextstate.report.film import write_film
from nextstate.robot.robot import Robot

_SIZE, _RATE = 368, 20  # pixels and Hz, as in the arm's film
_PEG, _HOLE, _CHAMFER, _DEPTH = 10.0, 10.25, 0.5, 20.0  # mm; the first two are half widths
_AFTERWARDS = 1.5  # s for which the films go on once a peg is in
_PAPER, _STEEL = "#f8f8f8", "#78af8c"


def headline(summary: dict[str, Any]) -> str:
    """The result in two sentences."""
    direct, ours = (_outcome(summary["attempts"][name]) for name in ("direct", "nextstate"))
    return (
        f"With the policy as it is, the peg {direct}. With nextstate, after "
        f"{summary['robot_seconds']:.0f} s of motion in free space, it {ours}."
    )


def write_peg_report(
    path: Path, robot: Robot, summary: dict[str, Any], logs: dict[str, Log], objects: Array
) -> None:
    """``objects`` are the scene's true poses. Each arm's film is also left beside the page."""
    hole, tips, films = objects[0, :3], {}, []
    believed = 1e3 * (robot.object_poses[0, :3] - hole)
    inserted = [each["seconds"] for each in summary["attempts"].values() if each["inserted"]]
    length = max(inserted, default=np.inf) + _AFTERWARDS
    for name, log in logs.items():
        tips[name] = 1e3 * (np.array([robot.tool_position(each) for each in log.position]) - hole)
        label, colour = METHODS[name]
        shown = log.time <= log.time[0] + length
        filmed = Log(log.source, log.joints, log.time[shown], log.position[shown])
        times = np.arange(log.time[0], filmed.time[-1] + 1e-9, 1 / _RATE)
        rows = np.searchsorted(log.time, times - 1e-9)
        panels = [
            _arm(path.with_name(f"{name}.gif"), robot, filmed),
            (_section(tips[name][row], colour) for row in rows),
            (_from_above(tips[name][: row + 1], believed, colour) for row in rows),
        ]
        film = _data_uri([_side_by_side(each) for each in zip(*panels, strict=False)])
        films.append((label, _outcome(summary["attempts"][name]), film))
    values = {"headline": headline(summary), "summary": summary, "films": films}
    page.write_page(path, "demo_peg.html", **values, course=_course(logs, tips))


def _outcome(attempt: dict[str, Any]) -> str:
    if attempt["inserted"]:
        return f"is in after {attempt['seconds']:.1f} s"
    how = "is stopped by the monitor" if attempt["stopped"] else "ends"
    if attempt["sideways"] < 1e-3 < attempt["depth"]:
        return f"{how} only {1e3 * attempt['depth']:.0f} mm deep in the hole"
    return f"{how} {1e3 * attempt['sideways']:.1f} mm beside the hole"


def _arm(path: Path, robot: Robot, log: Log) -> Iterator[Image.Image]:
    write_film(path, robot, log)
    with Image.open(path) as film:
        for frame in ImageSequence.Iterator(film):
            # A GIF holds equal frames as one that lasts longer.
            yield from [frame.convert("RGB")] * round(frame.info["duration"] * _RATE / 1000)


def _panel(title: str) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("RGB", (_SIZE, _SIZE), _PAPER)
    pen = ImageDraw.Draw(image)
    pen.text((12, _SIZE - 28), title, "black", ImageFont.load_default(16))
    return image, pen


def _pixels(points: Any, scale: float) -> list[tuple[float, float]]:
    """From mm right of and above the middle."""
    return [(_SIZE / 2 + scale * right, _SIZE / 2 - scale * up) for right, up in points]


def _section(tip: Array, colour: str) -> Image.Image:
    image, pen = _panel("cut through the hole")
    half = [(0, -26), (40, -26), (40, 0), (_HOLE + _CHAMFER, 0), (_HOLE, -_CHAMFER)]
    half += [(_HOLE, -_DEPTH), (0, -_DEPTH)]
    for side in (1, -1):
        pen.polygon(_pixels(np.multiply(half, [side, 1]), 4.4), _STEEL)
    x, _, z = tip
    pen.rectangle(_pixels([(x - _PEG, z + 80), (x + _PEG, z)], 4.4), colour)
    return image


def _from_above(path: Array, believed: Array, colour: str) -> Image.Image:
    image, pen = _panel("the peg's centre from above")
    scale, catch = 11.0, _HOLE + _CHAMFER - _PEG
    pen.rectangle(_pixels([(-catch, catch), (catch, -catch)], scale), _STEEL)
    pen.line(_pixels(path[path[:, 2] < 5.0, :2], scale), colour)
    for arm in ([0.5, 0.5], [0.5, -0.5]):
        pen.line(_pixels([believed[:2] - arm, believed[:2] + arm], scale), "black", 2)
    pen.ellipse(_pixels(path[-1, :2] + [[-0.3, 0.3], [0.3, -0.3]], scale), colour)
    pen.line([(12, 20), (12 + 5 * scale, 20)], "black", 2)
    pen.text((20 + 5 * scale, 10), "5 mm", "black", ImageFont.load_default(16))
    return image


def _side_by_side(panels: tuple[Image.Image, ...]) -> Image.Image:
    return Image.fromarray(np.hstack([np.asarray(panel) for panel in panels]))


def _data_uri(frames: list[Image.Image]) -> str:
    stream, (first, *rest) = io.BytesIO(), frames
    first.save(stream, "WEBP", save_all=True, append_images=rest, duration=1000 // _RATE, method=1)
    return "data:image/webp;base64," + base64.b64encode(stream.getvalue()).decode()


def _course(logs: dict[str, Log], tips: dict[str, Array]) -> Figure:
    figure = page.new_figure(height=4.4)
    height, sideways = figure.subplots(2, sharex=True)
    for name, log in logs.items():
        (label, colour), time = METHODS[name], log.time - log.time[0]
        height.plot(time, tips[name][:, 2], color=colour, label=label)
        sideways.plot(time, np.hypot(*tips[name][:, :2].T), color=colour)
    height.set(ylabel="above the mouth (mm)", ylim=(-_DEPTH - 3, 25))
    sideways.set(xlabel="time (s)", ylabel="beside the axis (mm)", ylim=(0, None))
    return page.with_legend(figure)
