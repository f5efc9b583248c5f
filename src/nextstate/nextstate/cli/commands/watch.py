"""``nextstate watch``."""

import time
from contextlib import closing, suppress
from typing import Annotated

import typer

from nextstate.cli import output
from nextstate.core.errors import InputError

_REFRESH = 0.5  # s
_FINDING_TIME = 10.0  # s, after which a single report goes without the nodes that are silent


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(watch)


def watch(
    namespace: Annotated[str, typer.Option(help="The running graph's namespace.")] = "",
    json: Annotated[bool, typer.Option("--json", help="Print one reading as JSON.")] = False,
) -> None:
    """Show a running graph's mode, timing and estimates, live."""
    from rich.console import Console
    from rich.live import Live

    from nextstate.runtime.ros_support import watch_graph

    console = Console(markup=False, emoji=False, highlight=False)
    with closing(watch_graph(namespace)) as watcher:
        board = watcher.dashboard
        if json:
            deadline = time.monotonic() + _FINDING_TIME
            while not board.is_complete and time.monotonic() < deadline:
                watcher.listen(_REFRESH)
            if board.is_empty:
                raise InputError(
                    f"no graph reports in namespace '{board.namespace or '/'}'. Start one with "
                    "`nextstate up`, or correct --namespace or ROS_DOMAIN_ID."
                )
            output.print_json(board.summary(time.monotonic()))
            return
        with suppress(KeyboardInterrupt):
            while not console.is_terminal:  # a pipe or a file gets one screen after another
                watcher.listen(2 * _REFRESH)
                console.print(board.render(time.monotonic()), "")
            with Live(console=console, auto_refresh=False) as live:
                while True:
                    live.update(board.render(time.monotonic()), refresh=True)
                    watcher.listen(_REFRESH)
