"""``bench training``: which way of training a policy pays, on the same budget."""

from typing import Any

from nextstate_benchmarks.suites import Request

TASKS = ("friction", "throughput", "lift", "hopper")
SPREADS = True


def run(request: Request) -> dict[str, Any]:
    """Each part is imported when its turn comes, so the first example needs no torch."""
    parts: list[dict[str, list[Any]]] = []
    if request.wants("friction"):
        from nextstate_benchmarks.suites.training import friction

        parts.append(friction.run(request.progress))
    if request.wants("throughput"):
        from nextstate_benchmarks.suites.training import throughput

        parts.append(throughput.run(request.quick, request.progress))
    if request.wants("lift") or request.wants("hopper"):
        parts += _compare(request)
    keys = ("rows", "intervals", "notes")
    return {key: [item for part in parts for item in part.get(key, ())] for key in keys}


def _compare(request: Request) -> list[dict[str, list[Any]]]:
    from nextstate.rl.job import usable_cores
    from nextstate.rl.spreading import spreading
    from nextstate_benchmarks.suites.training import comparison, tasks

    wanted = [make(request.quick) for make in (tasks.lift, tasks.hopper)]
    with spreading(request.ray, usable_cores()) as spread:
        return [
            comparison.compare(task, spread, request.progress)
            for task in wanted
            if request.wants(task.name)
        ]
