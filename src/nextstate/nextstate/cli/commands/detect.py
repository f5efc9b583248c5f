"""``nextstate detect``: the monitor's change detector over a log."""

from pathlib import Path
from typing import Annotated

import typer

from nextstate.cli.output import JsonOption, MappingOption, RobotOption, print_json, print_table


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(detect)


def detect(
    log: Annotated[Path, typer.Argument(help="A bag or a table.")],
    robot: RobotOption,
    model: Annotated[Path, typer.Option(help="A model of the robot as it should behave.")],
    mapping: MappingOption = None,
    json: JsonOption = False,
) -> None:
    """Find the moments in a log at which the robot stopped behaving as a model predicts."""
    import numpy as np

    from nextstate.inverse.model_files import load_model
    from nextstate.logs.reading import read_log
    from nextstate.logs.segments import to_segments
    from nextstate.robot.robot import load_robot
    from nextstate.robot.robot_file import printable
    from nextstate.safety.replay import detect_changes

    loaded = load_robot(robot)
    loaded.require_fixed_base("detect", "On a floating one the monitor detects only falls.")
    frozen = load_model(model, loaded)
    recorded = read_log(log, loaded, mapping)
    segments = to_segments(recorded, loaded)
    start = float(recorded.time[np.isfinite(recorded.time)][0])
    alarms = detect_changes(loaded, frozen, segments)
    times = [round(alarm.stamp - start, 6) for alarm in alarms]
    onsets = [round(float(alarm.change_stamp or alarm.stamp) - start, 6) for alarm in alarms]
    found = list(zip(times, onsets, alarms, strict=True))
    seconds = sum(float(segment.time[-1] - segment.time[0]) for segment in segments)
    calibration = frozen.calibration
    if json:
        changes = [
            {"time": time, "change_time": onset, "joint": alarm.joint, "message": alarm.message}
            for time, onset, alarm in found
        ]
        claim = calibration and calibration.model_dump(exclude={"scales"})
        result = {"alarms": times, "changes": changes, "calibration": claim}
        print_json({**result, "start_stamp": start, "seconds": seconds})
        return
    print(f"{len(alarms)} alarm(s) in {seconds:.1f} s. Times are from the log's first sample.")
    if alarms:
        rows = [(f"{time:.2f}", f"{onset:.2f}", printable(a.message)) for time, onset, a in found]
        print_table(("alarm (s)", "change (s)", "what"), rows)
    print(f"Calibration: {calibration.describe() if calibration else 'none, so this is a guess'}.")
