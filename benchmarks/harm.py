"""Runs some cases of `bench harm`, or summarises those that are done.

    ./run exec python benchmarks/harm.py development 0:20 33 --only arms --methods direct,no_model
    ./run exec python benchmarks/harm.py report --results harm.jsonl

With no cases named, it prints those in the results file. Figures are in the order direct, no model,
model, and a bound that a case breaks is named in brackets.
"""

import argparse
import os
from pathlib import Path

from nextstate.cli.output import print_table
from nextstate.core.errors import InputError
from nextstate.rl.spreading import spreading
from nextstate_benchmarks.suites import harm


def span(text: str) -> range:
    """A case's number, or FIRST:END without the end."""
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def main() -> None:
    """Print a line for each case as it ends, and then the rows."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=harm.TASKS)
    parser.add_argument("cases", type=span, nargs="*")
    parser.add_argument("--only", choices=("arms", "walkers"))
    parser.add_argument("--methods", default=",".join(harm.METHODS))
    parser.add_argument("--results", type=Path, help="a JSON-lines file to add to and resume from")
    parser.add_argument("--data", type=Path, default=os.environ.get("NEXTSTATE_DATA") or None)
    parser.add_argument("--cores", type=int, default=1)
    given = parser.parse_intermixed_args()
    if not (given.cases or given.results):
        parser.error("name some cases, or a results file")
    numbers = [number for cases in given.cases for number in cases]
    numbers = [n for n in numbers if wanted(given.only, harm.is_walker(given.set, n, given.data))]
    methods, done = given.methods.split(","), []
    with spreading(None, given.cores) as spread:
        results = (
            harm.run_cases(given.set, numbers, given.data, methods, given.results, spread)
            if given.cases
            else harm.read_results(given.results, given.set).values()
        )
        for result in results:
            if wanted(given.only, result.is_walker):
                print(harm.line(result), flush=True)
                done.append(result)
    columns, rows = ("gap", "method", "metric"), harm.summarise(given.set, done)
    cells = ([*(str(row[key]) for key in columns), f"{row['value']:.3g}"] for row in rows)
    print_table([*columns, "value"], cells)
    for note in harm.notes(given.set, given.data) if given.cases else ():
        print(note)


def wanted(only: str | None, is_walker: bool) -> bool:
    """Whether ``--only`` lets a robot through."""
    return only in (None, "walkers" if is_walker else "arms")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(f"error: {error}") from error
