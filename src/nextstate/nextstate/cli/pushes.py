"""``nextstate identify --object``: an object's friction from logged pushes."""

import json as json_text
from pathlib import Path
from typing import Any

from nextstate.cli import output
from nextstate.core import extras
from nextstate.core.errors import InputError
from nextstate.core.text import printable


def identify_object(
    logs: list[Path],
    name: str,
    robot: str | None,
    scene: Path | None,
    mapping: Path | None,
    out: Path,
    json: bool,
) -> None:
    """Write a copy of the scene with what was found, and leave the scene itself alone."""
    if robot is not None and scene is not None:
        raise InputError("--scene: the robot file names the scene. Give one of the two")
    extras.require("scans", "identify --object")
    from nextstate.core.files import new_folder
    from nextstate.robot.robot import load_robot
    from nextstate.robot.spec import scene_editing
    from nextstate.robot.spec.scene_file import load_scene
    from nextstate.sysid.pushes.identification import PushedObject

    arm = None if robot is None else load_robot(robot)
    if (file := arm.scene_file if arm else scene) is None:
        raise InputError("--object: give --robot with a scene in its file, or for tables --scene")
    pushed = PushedObject(load_scene(file), file.parent, name)
    with new_folder(out) as folder:
        summary = pushed.identify(pushed.pushes([pushed.read(log, arm, mapping) for log in logs]))
        text = scene_editing.with_objects(file, summary["changes"], saved_in=out)
        (folder / "scene.yaml").write_text(text, encoding="utf-8", newline="")
        (folder / "summary.json").write_text(json_text.dumps(summary, indent=2) + "\n")
    for warning in summary["warnings"]:
        output.progress(f"warning: {printable(warning)}")
    if json:
        output.print_json(summary)
    else:
        _print(summary)
        print(f"Wrote {out}. Name its scene.yaml in the robot file, as `scene`.")


def _print(summary: dict[str, Any]) -> None:
    print(f"Fitted to half of {summary['pushes']} pushes. Error of the pose after the others:")
    output.print_table(
        ("model", "mm", "degrees"),
        (
            (name, f"{1e3 * each['position_error']:.1f}", f"{57.3 * each['angle_error']:.1f}")
            for name, each in summary["held_out"].items()
        ),
    )
    if summary["friction"] is not None:
        low, high = summary["friction_interval"]
        print(f"Friction on its support: {summary['friction']:.2f} ({low:.2f} to {high:.2f})")
    x, y = summary["center_of_friction"]
    print(f"Friction on the tool: {summary['tool_friction']:.2f}")
    print(f"Centre of friction: x {1e3 * x:.0f} mm, y {1e3 * y:.0f} mm in its frame")
    print(
        f"Its weight rests {1e3 * summary['spread']:.0f} mm from that on average; "
        f"spread evenly, {1e3 * summary['described_spread']:.0f} mm"
    )
