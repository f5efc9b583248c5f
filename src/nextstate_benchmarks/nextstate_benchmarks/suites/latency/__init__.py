"""``bench latency``: from a joint state to its command, beside an empty ring and bare calls."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from nextstate.runtime.ros_support import ros_unavailable_reason
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.latency import round_trips, subjects
from nextstate_benchmarks.suites.latency.ticks import tick_rows

TASKS = ("iiwa", "go1")
_HELP_RUNS = 7


def run(request: Request) -> dict[str, Any]:
    """Everything runs one after another, since each measurement needs the machine to itself."""
    rows: list[Row] = [_help_row()] if request.task is None else []
    notes: list[str] = []
    ticks = 500 if request.quick else 3000
    with tempfile.TemporaryDirectory() as scratch:
        if request.wants("iiwa"):
            request.progress("Training the iiwa's model")
            iiwa = subjects.iiwa(notes)
            rows += tick_rows(iiwa, ticks)
            if reason := ros_unavailable_reason():
                notes.append(f"Only the in-process loop was measured: {reason}.")
            else:
                rows += round_trips.measure(iiwa, Path(scratch), request, notes)
        if request.task == "go1" or (request.task is None and subjects.has_go1(request.data)):
            request.progress("Training the Go1's model")
            go1 = subjects.go1(request.data, Path(scratch), notes)
            rows += tick_rows(go1, ticks) + tick_rows(subjects.with_odometry(go1), ticks)
        elif request.task is None:
            notes.append("The Go1 was left out: --data has to hold MuJoCo Playground's policy.")
    return {"rows": rows, "notes": notes}


def _help_row() -> Row:
    seconds = []
    for _ in range(_HELP_RUNS):
        started = time.perf_counter()
        command = [sys.executable, "-P", "-m", "nextstate", "--help"]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        seconds.append(time.perf_counter() - started)
    return row("cli", "none", "nextstate", "help_s", statistics.median(seconds))
