"""``nextstate bench``: runs one of the suites under ``suites``."""

from pathlib import Path
from typing import Annotated

import typer

from nextstate.cli.output import JsonOption, RayOption, print_json, print_table, progress
from nextstate.core.errors import InputError

_COLUMNS = ("task", "gap", "method", "metric")


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(bench)


def bench(
    suite: Annotated[str, typer.Argument(help="The suite to run, such as monitor.")],
    quick: Annotated[
        bool, typer.Option("--quick", help="A small run, with rough figures.")
    ] = False,
    task: Annotated[str | None, typer.Option(help="Run only this one of its tasks.")] = None,
    data: Annotated[
        Path | None,
        typer.Option(envvar="NEXTSTATE_DATA", help="The folder of real robots' logs."),
    ] = None,
    ray: RayOption = None,
    results: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep each finished case here, and resume from it."),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Run a benchmark suite."""
    from nextstate_benchmarks.suites import Request, load_suite

    module = load_suite(suite)
    if task is not None and task not in module.TASKS:
        raise InputError(f"--task: got '{task}'. Accepted: {', '.join(module.TASKS)}")
    if data is not None and not data.is_dir():
        raise InputError(f"--data (or NEXTSTATE_DATA): {data} is not a folder")
    if ray is not None and not getattr(module, "SPREADS", False):
        raise InputError(f"--ray: the suite '{suite}' runs on this machine only")
    if results is not None and not getattr(module, "RESUMES", False):
        raise InputError(f"--results: the suite '{suite}' cannot be resumed")
    result = module.run(Request(quick, task, data, progress, ray, results))
    if json:
        print_json({"suite": suite, "quick": quick, **result})
        return
    rows = ([*(row[key] for key in _COLUMNS), f"{row['value']:.4g}"] for row in result["rows"])
    print_table([*_COLUMNS, "value"], rows)
    for note in result.get("notes", ()):
        print(note)
