"""Runs `bench transfer --quick --json` for some of its methods.

./run exec python benchmarks/transfer.py direct,output_error,gaussian,nextstate --task hopper
"""

import argparse
import os
from pathlib import Path

from nextstate.cli.output import print_json, progress
from nextstate_benchmarks.suites import Request, transfer
from nextstate_benchmarks.suites.transfer.study import METHODS


def main() -> None:
    """Print the JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", type=lambda text: text.split(","))
    parser.add_argument("--task", choices=transfer.TASKS)
    parser.add_argument("--data", type=Path, default=os.environ.get("NEXTSTATE_DATA") or None)
    given = parser.parse_args()
    if unknown := set(given.methods) - set(METHODS):
        parser.error(f"methods: got {', '.join(sorted(unknown))}. Accepted: {', '.join(METHODS)}")
    result = transfer.run(Request(True, given.task, given.data, progress), given.methods)
    print_json({"suite": "transfer", "quick": True, **result})


if __name__ == "__main__":
    main()
