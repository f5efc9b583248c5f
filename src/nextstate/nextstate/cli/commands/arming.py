"""``nextstate arm``, ``stop`` and ``reset``, and a legged robot's ``stand``, ``walk``, ``lie``."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from nextstate.cli import output
from nextstate.core.text import printable

if TYPE_CHECKING:
    from nextstate.safety.alarm import Verdict

Namespace = Annotated[str, typer.Option(help="The running graph's namespace.")]


def register(app: typer.Typer) -> None:
    """Add the commands."""
    for command in (arm, stop, reset, stand, walk, lie):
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


def stand(namespace: Namespace = "", json: output.JsonOption = False) -> None:
    """Check a legged robot, and bring it to its home pose. A biped has to hang meanwhile."""
    _ask("stand", namespace, json)


def walk(
    policy: Annotated[
        str | None, typer.Argument(help="One of the robot file's policies, or default.")
    ] = None,
    namespace: Namespace = "",
    json: output.JsonOption = False,
) -> None:
    """Hand a standing robot to its policy, or switch a walking one to another."""
    from nextstate.runtime.ros_support import select_policy, trigger

    verdict = trigger("monitor/arm", namespace)
    if policy and verdict.ok:  # it always starts with its own
        switched = select_policy(policy, namespace)
        verdict = replace(switched, message=f"{verdict.message}; {switched.message}")
    report(verdict, json)


def lie(namespace: Namespace = "", json: output.JsonOption = False) -> None:
    """Halt a quadruped, lower it, and leave it passive."""
    _ask("lie", namespace, json)


def _ask(request: str, namespace: str, json: bool) -> None:
    from nextstate.runtime.ros_support import trigger

    report(trigger(f"monitor/{request}", namespace), json)


def report(verdict: "Verdict", json: bool) -> None:
    """Print a node's answer, and exit with 1 if it is a refusal."""
    if json:
        output.print_json({"ok": verdict.ok, "reason": verdict.message})
    else:
        print(printable(verdict.message))
    raise typer.Exit(0 if verdict.ok else 1)
