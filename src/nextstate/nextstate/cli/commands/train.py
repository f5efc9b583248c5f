"""``nextstate train``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nextstate.cli import output


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(train)


def train(
    logs: Annotated[list[Path], typer.Argument(help="Bags or tables.")],
    robot: output.RobotOption,
    out: Annotated[Path, typer.Option(help="The model folder to create.")],
    mapping: output.MappingOption = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Seeds the network.")] = 0,
    json: output.JsonOption = False,
) -> None:
    """Fit an inverse model to logs, and calibrate the change detector."""
    from nextstate.files import refuse_existing
    from nextstate.inverse.model import Model, parameter_names
    from nextstate.inverse.model_files import save_model
    from nextstate.logs.reading import read_log
    from nextstate.logs.segments import to_segments
    from nextstate.robot.robot import load_robot
    from nextstate.training import train as training
    from nextstate.training.logged_base import with_estimated_base
    from nextstate.training.vetting import vet_logs, vet_model

    refuse_existing(out)
    target = load_robot(robot)
    segments = []
    for path in logs:
        log = with_estimated_base(read_log(path, target, mapping), target)
        for note in log.notes:
            output.progress(f"{path}: {note}")
        segments += to_segments(log, target)
    fitted, held_out = training.hold_out(segments)
    warnings = vet_logs(target, segments)
    output.progress(f"training on {len(logs)} log(s), with a fifth held out")
    model = training.train_model(target, fitted, held_out, seed)
    errors = {
        name: training.effort_error(target, each, held_out).tolist()
        for name, each in (("description", Model.untrained(target)), ("model", model))
    }
    save_model(model, target, out)
    for warning in [*warnings, *vet_model(target, model)]:
        output.progress(f"warning: {warning}")
    result = {
        "model": str(out),
        "joints": list(target.joints),
        "robot_seconds": sum(float(s.time[-1] - s.time[0]) for s in segments),
        "held_out_effort_rms": errors,
        "delay_s": model.timing.delay * target.period,
        "lag_s": model.timing.lag,
        "network": model.network is not None,
        "calibration": model.calibration and model.calibration.describe(),
    }
    if target.floats:
        found = zip(parameter_names(target), model.values.tolist(), strict=True)
        result["parameters"] = {name: value for name, value in found if value}
    (output.print_json if json else _print)(result)


def _print(result: Any) -> None:
    errors = result["held_out_effort_rms"]
    rows = zip(result["joints"], errors["description"], errors["model"], strict=True)
    output.print_table(
        ("held-out effort error (N m)", "description", "model"),
        ((joint, f"{before:.3f}", f"{after:.3f}") for joint, before, after in rows),
    )
    print(f"delay {1e3 * result['delay_s']:.0f} ms, lag {1e3 * result['lag_s']:.0f} ms")
    print("network: " + ("kept" if result["network"] else "left out; it did not help"))
    if "parameters" in result:
        found = [f"{name} {value:.3g}" for name, value in result["parameters"].items()]
        print(f"differs from the description in: {', '.join(found) or 'nothing else'}")
    else:
        lacking = "too little held-out data to calibrate"
        print(f"change detector: {result['calibration'] or lacking}")
    print(f"wrote {result['model']}")
