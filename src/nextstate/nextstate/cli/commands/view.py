"""``nextstate view``."""

import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from nextstate.cli import output

_FRAME = 0.04  # s


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(view)


def view(
    robot: output.RobotOption,
    log: Annotated[Path | None, typer.Argument(help="A recording. Else the running graph.")] = None,
    mapping: output.MappingOption = None,
    scene: Annotated[
        Path | None, typer.Option(help="A scene file, in place of the robot file's.")
    ] = None,
    namespace: Annotated[str, typer.Option(help="The running graph's namespace.")] = "",
    port: Annotated[int, typer.Option(min=1, max=65535, help="Or the next free one.")] = 8080,
) -> None:
    """Show a live or recorded run in a browser on this machine, until Ctrl-C."""
    from nextstate.logs.reading import read_log
    from nextstate.report.playback import Playback
    from nextstate.report.viewer import Viewer
    from nextstate.robot.robot import load_robot
    from nextstate.runtime.ros_support import watch_motion

    loaded = load_robot(robot) if scene is None else load_robot(robot).in_scene(scene)
    if log is not None:
        recording = read_log(log, loaded, mapping)
        with closing(Viewer(loaded, port)) as viewer:
            playback, last = Playback(viewer, recording), time.monotonic()
            print(f"Open {viewer.address}", flush=True)
            while True:
                time.sleep(_FRAME)
                before, last = last, time.monotonic()
                playback.advance(last - before)
    with closing(watch_motion(loaded, namespace)) as graph, closing(Viewer(loaded, port)) as viewer:
        print(f"Open {viewer.address}", flush=True)
        while True:
            if now := graph.listen(_FRAME):
                viewer.show(now)
