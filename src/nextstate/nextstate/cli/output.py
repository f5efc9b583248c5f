"""Options and output that the commands share. Results go to stdout, progress to stderr."""

import json
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from nextstate.core.errors import InputError
from nextstate.core.extras import why_no_network
from nextstate.core.text import printable

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
RobotOption = Annotated[str, typer.Option(help="A shipped robot's name, or a robot file.")]
RayOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Spread the runs over this Ray cluster.")
]
MappingOption = Annotated[
    Path | None, typer.Option(help="A mapping file for logs that are not in the default form.")
]


def pairs(words: list[str], separator: str, what: str, form: str) -> dict[str, str]:
    """Arguments like ``NAME=VALUE``, by name. ``what`` and ``form`` are for the error."""
    found = {}
    for word in words:
        name, is_split, value = word.partition(separator)
        if not name or not is_split or name in found:
            raise InputError(f"{what}: got '{word}'. Accepted: {form}, each name once")
        found[name] = value
    return found


def progress(message: str) -> None:
    """Tell the user what is happening."""
    print(message, file=sys.stderr, flush=True)


def warn_if_no_network() -> None:
    """Before a model is trained, say if this install cannot give it a network."""
    if reason := why_no_network():
        progress(f"warning: {reason}")


def note(text: str) -> None:
    """Say what was assumed."""
    progress(f"note: {printable(text)}")


def next_step(*words: object) -> None:
    """End a report with the command to run next, in a form that a shell takes."""
    print(f"Next: nextstate {printable(shlex.join(map(str, words)))}")


def print_json(result: object) -> None:
    """Print strict JSON."""
    print(json.dumps(result, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose cells stay plain text, whatever they hold."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)
