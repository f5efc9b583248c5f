"""``nextstate train``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nextstate.cli import output
from nextstate.core.extras import why_no_network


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
    from nextstate.learning.from_logs import train_from_logs
    from nextstate.logs.reading import read_log
    from nextstate.robot.robot import load_robot

    target = load_robot(robot)
    read = (read_log(path, target, mapping) for path in logs)
    result = train_from_logs(target, read, out, seed, output.progress)
    for warning in result["warnings"]:
        output.progress(f"warning: {warning}")
    (output.print_json if json else _print)(result)
    if not json:
        output.next_step("up", "hardware", f"robot:={robot}", f"model:={out}")


def _effort_cell(error: float) -> str:
    """Only motion counts, so a joint that stood still has no error at all."""
    return f"{error:.3f}" if error > 1e-9 else "did not move"


def _print(result: Any) -> None:
    if errors := result["held_out_effort_rms"]:
        rows = zip(result["joints"], errors["description"], errors["model"], strict=True)
        output.print_table(
            ("held-out effort error (N m)", "description", "model"),
            ((joint, *map(_effort_cell, both)) for joint, *both in rows),
        )
    ends = next((x["interval"] for x in result.get("identified", ()) if x["term"] == "delay"), None)
    interval = f" (95 % interval {1e3 * ends[0]:.1f} to {1e3 * ends[1]:.1f})" if ends else ""
    print(f"delay {1e3 * result['delay_s']:.0f} ms{interval}, lag {1e3 * result['lag_s']:.0f} ms")
    why_not = "torch is not installed" if why_no_network() else "it did not help"
    print("network: " + ("kept" if result["network"] else f"left out; {why_not}"))
    print_trial(result)
    if "parameters" in result:
        found = [f"{name} {value:.3g}" for name, value in result["parameters"].items()]
        print(f"differs from the description in: {', '.join(found) or 'nothing else'}")
    else:
        lacking = "too little held-out data to calibrate"
        print(f"change detector: {result['calibration'] or lacking}")
    print(f"wrote {result['model']}")


def print_trial(result: Any) -> None:
    """What a model's closed-loop trial expects, and the layers that it kept."""
    if expected := result["expected_tracking_rms"]:
        output.print_table(
            ("tried on the identified robot", "expected error (mrad)"),
            (
                (method.replace("_", " "), "stops" if error is None else f"{1e3 * error:.2f}")
                for method, error in expected.items()
            ),
        )
    if walking := result.get("expected_walking"):
        output.print_table(
            ("tried on the identified robot", "falls", "command jitter", "reward"),
            (
                (
                    method.replace("_", " "),
                    f"{each['falls']} of {each['runs']}",
                    "-" if each["jitter"] is None else f"{each['jitter']:.3g}",
                    f"{each['reward']:.3g}",
                )
                for method, each in walking.items()
            ),
        )
    kept = ", ".join(result["layers"]) or "none, so the policy's own commands are sent"
    print(f"layers kept: {kept}")
