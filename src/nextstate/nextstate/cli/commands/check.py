"""``nextstate check``."""

from typing import Annotated

import typer

from nextstate.cli import output
from nextstate.core.text import printable


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(check)


def check(
    robot: output.RobotOption,
    namespace: Annotated[str, typer.Option(help="The robot's namespace.")] = "",
    json: output.JsonOption = False,
) -> None:
    """Test a live robot against its file, without moving it.

    It only listens. The exit status is 1 if a check fails.
    """
    from dataclasses import asdict

    from nextstate.robot.robot import load_robot
    from nextstate.runtime.preflight.checks import preflight
    from nextstate.runtime.ros_support import survey_robot

    target = load_robot(robot)
    output.progress("listening to the robot for a few seconds")
    findings = preflight(target, survey_robot(target, namespace))
    failed = [each.check for each in findings if each.status == "fail"]
    if json:
        output.print_json({"ok": not failed, "checks": [asdict(each) for each in findings]})
    else:
        for each in findings:
            status = each.status if each.status == "pass" else each.status.upper()
            print(f"{status}  {each.check:<17} {printable(each.detail)}")
            if each.fix:
                print(f"{'fix:':>23} {printable(each.fix)}")
        print(f"\nDo not arm. Failed: {', '.join(failed)}." if failed else "\nNo check failed.")
        if not failed:
            output.next_step(
                "up", "hardware", f"robot:={robot}", *[f"namespace:={namespace}"] * bool(namespace)
            )
    raise typer.Exit(1 if failed else 0)
