"""``bench identify``: offline and online identification, always scored on data not fitted."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from nextstate.core.errors import InputError
from nextstate_benchmarks.playground_go1 import FOLDER as GO1_FOLDER
from nextstate_benchmarks.suites import Request, Row
from nextstate_benchmarks.suites.identify import legged, mujoco_sysid, payload
from nextstate_benchmarks.suites.identify.pendulums import double_pendulum, single_pendulum
from nextstate_benchmarks.suites.identify.servo import xl330
from nextstate_benchmarks.suites.identify.so101 import so101
from nextstate_benchmarks.suites.identify.tx40 import tx40

# Each task that needs other people's logs or robots, with its folder under the data folder.
_REAL: dict[str, tuple[str, Callable[[Path, Request], list[Row]]]] = {
    "double_pendulum": ("joint_logs/dfki_double_pendulum", double_pendulum),
    "tx40": ("joint_logs/figaroh_staubli_tx40", tx40),
    "xl330": ("joint_logs/bam_xl330", xl330),
    "single_pendulum": ("joint_logs/dfki_simple_pendulum", single_pendulum),
    "so101": ("arm_logs/sage_so101", so101),
    "go2": ("legged_logs/iit_go2", legged.go2),
    "hanging": (str(GO1_FOLDER), partial(legged.drawn, "hanging")),
    "walking": (str(GO1_FOLDER), partial(legged.drawn, "walking")),
}
_SIMULATED = {"payload": payload.offline, "online_payload": payload.online}
TASKS = (*_REAL, *_SIMULATED)


def run(request: Request) -> dict[str, Any]:
    """Run every task whose data is there."""
    rows: list[Row] = []
    notes = []
    for task, (name, measure) in _REAL.items():
        if not request.wants(task):
            continue
        folder = request.data / name if request.data else None
        if folder is not None and folder.is_dir():
            request.progress(task)
            rows += measure(folder, request)
            continue
        problem = f"{task} needs --data (or NEXTSTATE_DATA), a folder that holds {name}"
        if request.task == task:
            raise InputError(problem)
        notes.append(f"Not run: {problem}.")
    if rows and not mujoco_sysid.is_installed():
        notes.append("Not run: mujoco.sysid. Install it with: pip install 'mujoco[sysid]'")
    for task, simulate in _SIMULATED.items():
        if request.wants(task):
            request.progress(task)
            rows += simulate(request)
    return {"rows": rows, "notes": notes}
