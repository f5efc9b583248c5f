"""``bench training``: which way of training a policy pays, on the same budget."""

import importlib
from typing import Any

from nextstate_benchmarks.suites import Request

_WALKERS = ("headroom", "weak_leg", "walker", "gpu")
TASKS = ("friction", "throughput", "lift", "adaptation", "hopper", *_WALKERS)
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
    if request.task in (None, "lift", "adaptation", "hopper"):
        parts += _compare(request)
    parts += _walk(request)
    keys = ("rows", "intervals", "notes")
    return {key: [item for part in parts for item in part.get(key, ())] for key in keys}


def _walk(request: Request) -> list[dict[str, list[Any]]]:
    parts = []
    for task in filter(request.wants, ("headroom", "weak_leg")):
        module = importlib.import_module(f"{__name__}.{task}")
        parts.append(module.run(request.quick, request.progress))
    for task in filter(request.wants, ("walker", "gpu")):
        if request.data is None:
            parts.append({"notes": [f"{task}: left out. It needs the Go1 of --data."]})
        elif task == "gpu" and request.task is None:
            parts.append({"notes": ["gpu: left out. It needs MuJoCo Warp, and --task gpu."]})
        else:
            module = importlib.import_module(f"{__name__}.{task}")
            parts.append(module.run(request.data, request.quick, request.progress))
    return parts


def _compare(request: Request) -> list[dict[str, list[Any]]]:
    from nextstate.rl.job import usable_cores
    from nextstate.rl.spreading import spreading
    from nextstate_benchmarks.suites.training import comparison, tasks

    makers = {"lift": tasks.lift, "adaptation": tasks.adaptation, "hopper": tasks.hopper}
    names = [request.task] if request.task else ["lift", "hopper"]  # the lift holds adaptation
    with spreading(request.ray, usable_cores()) as spread:
        return [
            comparison.compare(makers[name](request.quick), spread, request.progress)
            for name in names
        ]
