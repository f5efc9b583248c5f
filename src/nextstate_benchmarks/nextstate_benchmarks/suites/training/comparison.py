"""Every method of a task over its seeds, as rows with intervals."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from nextstate.rl.spreading import Spread
from nextstate_benchmarks.intervals import interval
from nextstate_benchmarks.suites import Row, row
from nextstate_benchmarks.suites.training import jobs
from nextstate_benchmarks.suites.training.scoring import idle_return
from nextstate_benchmarks.suites.training.tasks import NOMINAL, STACKED, Task

MEAN, ON_TOP = "mean", "+inverse"
_COSTS = ("simulator_steps", "fitting_steps", "target_samples", "training_seconds")

Table = dict[tuple[str, str, str], list[float]]  # by gap, method and metric, a value for each seed


def compare(task: Task, spread: Spread, progress: Callable[[str], None]) -> dict[str, list[Any]]:
    """``rows``, and the ``intervals`` of the scores."""
    seeds = range(task.seeds)
    progress(f"{task.name}: training the nominal policies")
    firsts = list(
        spread(jobs.train_first, [jobs.TrainingJob(task, NOMINAL, seed) for seed in seeds])
    )
    progress(f"{task.name}: recording the targets, and fitting to their logs")
    visits = [
        jobs.TrainingJob(task, NOMINAL, 0, name, nominal=firsts[0].files) for name in task.targets
    ]
    evidence = dict(zip(task.targets, spread(jobs.gather, visits), strict=True))
    runs = [
        jobs.TrainingJob(task, method, seed, target, evidence, firsts[seed].files)
        for method, entry in task.methods.items()
        for target in (task.targets if entry.sees_target else [None])
        for seed in seeds
    ]
    idle = idle_return(task.robot(), task.scored)
    source = float(np.mean([first.returns["source", False] for first in firsts]))
    table: Table = defaultdict(list)
    for number, (run, result) in enumerate(
        zip(runs, spread(jobs.train_and_score, runs), strict=True), 1
    ):
        costs = _costs(run, result, firsts[run.seed])
        for (target, is_corrected), earned in result.returns.items():
            name = run.method + ON_TOP * (is_corrected and run.method != STACKED)
            table[target, name, "score"].append((earned - idle) / (source - idle))
            for metric in _COSTS:
                table[target, name, metric].append(costs[metric])
            if visited := result.visits.get(target):
                table[target, name, "target_samples"][-1] += visited.summary["target_samples"]
            has_read_logs = run.target and "on_robot" not in result.summary
            if is_corrected and not has_read_logs:
                logged = sum(len(log.time) for log in evidence[target].logs)
                table[target, name, "target_samples"][-1] += logged
        for target, visited in result.visits.items():
            table[target, run.method, "kept"].append(float(visited.summary["kept"]))
            for metric, earned in visited.returns.items():
                table[target, run.method, metric].append((earned - idle) / (source - idle))
        progress(f"{task.name}: {run.method}, seed {run.seed} ({number} of {len(runs)})")
    return _tabulate(task, table)


def _costs(
    run: jobs.TrainingJob, result: jobs.TrainingResult, first: jobs.TrainingResult
) -> dict[str, float]:
    """Methods on the robot start from the nominal policy, and are charged for it."""
    charged = [result] * (run.method != NOMINAL)
    charged += [first] * (run.method == NOMINAL or "on_robot" in result.summary["methods"])
    summaries = [each.summary | {"training_seconds": each.seconds} for each in charged]
    return {metric: sum(summary[metric] for summary in summaries) for metric in _COSTS}


def _tabulate(task: Task, table: Table) -> dict[str, list[Any]]:
    for _, method, metric in list(table):
        each = [table[target, method, metric] for target in task.targets]
        table[MEAN, method, metric] = np.mean(each, axis=0).tolist()
    rows: list[Row] = [row(task.name, *key, float(np.mean(table[key]))) for key in table]
    intervals = [
        {"task": task.name, "gap": gap, "method": method, "seeds": values} | interval(values)
        for (gap, method, metric), values in table.items()
        if metric == "score"
    ]
    return {"rows": rows, "intervals": intervals}
