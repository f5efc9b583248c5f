"""``nextstate arm``, ``stop`` and ``reset``."""

from typing import Annotated

import typer

from nextstate.cli import output
from nextstate.core.text import printable

Namespace = Annotated[str, typer.Option(help="The running graph's namespace.")]


def register(app: typer.Typer) -> None:
    """Add the commands."""
    for command in (arm, stop, reset):
        app.command()(command)


def arm(namespace: Namespace = "", json: output.JsonOption = False) -> None:
    """Check the robot, test it against its file, and hand it to the running graph.

    Each joint moves a few milliradians in the test. The exit status is 1 if arming is refused.
    """
    _ask("arm", namespace, json)


def stop(namespace: Namespace = "", json: output.JsonOption = False) -> None:
    """Bring the robot to rest, and latch the fallback. This is no emergency stop."""
    _ask("stop", namespace, json)


def reset(namespace: Namespace = "", json: output.JsonOption = False) -> None:
    """Clear the fallback's latch, which allows the next arming."""
    _ask("reset", namespace, json)


def _ask(request: str, namespace: str, json: bool) -> None:
    from nextstate.runtime.ros_support import ask_monitor

    verdict = ask_monitor(request, namespace)
    if json:
        output.print_json({"ok": verdict.ok, "reason": verdict.message})
    else:
        print(printable(verdict.message))
    raise typer.Exit(0 if verdict.ok else 1)
