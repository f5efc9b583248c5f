"""Runs some shifts of `bench monitor --task ordinary_use`, or summarises those that are done.

    ./run exec python benchmarks/ordinary_use.py report 0 50 --results shifts.jsonl
    ./run exec python benchmarks/ordinary_use.py report --results shifts.jsonl

Several of these may add to one file at once. With no range, it prints the shifts in the file.
"""

import argparse
import os
from pathlib import Path

from nextstate.cli.output import print_table
from nextstate.core.errors import InputError
from nextstate_benchmarks.suites.harm.cases import SETS
from nextstate_benchmarks.suites.monitor import ordinary


def main() -> None:
    """Print a line for each shift as it ends, and then the rows."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("first", type=int, nargs="?")
    parser.add_argument("end", type=int, nargs="?", help="the first shift that is not run")
    parser.add_argument("--seconds", type=float, default=ordinary.SECONDS, help="of each shift")
    parser.add_argument("--results", type=Path, help="a JSON-lines file to add to and resume from")
    parser.add_argument("--data", type=Path, default=os.environ.get("NEXTSTATE_DATA") or None)
    given = parser.parse_args()
    if given.first is not None and given.first >= 0:
        numbers = range(given.first, given.end or given.first + 1)
        shifts = ordinary.run_shifts(given.set, numbers, given.data, given.seconds, given.results)
    elif given.first is None and given.results:
        shifts = iter(ordinary.read_shifts(given.results, given.set).values())
    else:
        parser.error("name a range of shifts from 0 on, or a results file")
    done = []
    for shift in shifts:
        print(shift.line(), flush=True)
        done.append(shift)
    rows = ordinary.summarise(done)
    cells = ([str(row["method"]), str(row["metric"]), f"{row['value']:.3g}"] for row in rows)
    print_table(["method", "metric", "value"], cells)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(f"error: {error}") from error
