"""The monitor suite's simulated task: false alarms and delays, beside two baselines."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np

from nextstate.benchmarks.suites import Request, Row, row
from nextstate.benchmarks.suites.monitor import episodes
from nextstate.benchmarks.suites.monitor.episodes import CHANGES, DRIFT, EPISODE_SECONDS, Trial
from nextstate.benchmarks.suites.monitor.methods import Method, Trace, baselines, ours
from nextstate.engines.gap import demo_gap
from nextstate.learning.fit import fit_model
from nextstate.robot.robot import load_robot
from nextstate.ticks import EpisodePlan

TASK = "iiwa"
_RATE = 0.01
_GAP_SEED = 0
_FIRST_SEED = 10_000


@dataclass(frozen=True)
class _Size:
    """Numbers of episodes. Tuning and trials are for each kind of change."""

    training: int  # of 5 s
    calibration: int
    fresh: int
    tuning: int
    trials: int
    drifts: int


_FULL = _Size(training=12, calibration=200, fresh=500, tuning=2, trials=14, drifts=3)
_QUICK = _Size(training=5, calibration=30, fresh=20, tuning=1, trials=3, drifts=1)


def run(request: Request) -> dict[str, Any]:
    """Train, calibrate, tune the baselines and score, each on episodes of its own."""
    size, seeds = _QUICK if request.quick else _FULL, count(_FIRST_SEED)
    robot = load_robot("iiwa")
    gap = demo_gap(robot, _GAP_SEED)
    request.progress(f"Training on {5 * size.training} s")
    plans = [EpisodePlan(seed, 5.0, exploration=1.0) for seed in islice(seeds, size.training)]
    segments = [trial.segment for trial in episodes.run_plans(robot, gap, None, plans)]
    held_out = max(size.training // 5, 1)
    model = fit_model(robot, segments[held_out:], segments[:held_out])

    def traces(trials: Iterable[Trial]) -> list[Trace]:
        return [Trace.of(robot, model, trial) for trial in trials]

    def nominal(number: int, purpose: str) -> list[Trace]:
        done: list[Trace] = []
        while len(done) < number:
            request.progress(f"Nominal episodes for {purpose}: {len(done)} of {number}")
            batch = islice(seeds, min(100, number - len(done)))
            done += traces(episodes.nominal_trials(robot, gap, model, batch))
        return done

    def changed(change: str, number: int) -> list[Trace]:
        batch = islice(seeds, number)
        return traces(episodes.changed_trial(robot, gap, model, change, seed) for seed in batch)

    calibration = nominal(size.calibration, "calibration")
    request.progress("Tuning the baselines")
    tuning = [t for change in CHANGES if change != DRIFT for t in changed(change, size.tuning)]
    methods = {"nextstate": ours(robot, model, calibration, _RATE, EPISODE_SECONDS)}
    for name, variants in baselines(robot, calibration, _RATE).items():
        methods[name] = min(variants, key=lambda method: np.mean(_delays(method, tuning)))
    rows = _false_alarm_rows(methods, nominal(size.fresh, "scoring"))
    for change in CHANGES:
        request.progress(f"Episodes with a change: {change}")
        rows += _delay_rows(
            methods, change, changed(change, size.drifts if change == DRIFT else size.trials)
        )
    notes = [
        f"{TASK}: {size.fresh} fresh nominal episodes of {EPISODE_SECONDS:g} s, {size.trials} for "
        f"each change and {size.drifts} of drift. A miss counts as the rest of its episode.",
        *(f"{name}: {method.setting}" for name, method in methods.items()),
    ]
    return {"rows": rows, "notes": notes}


def _false_alarm_rows(methods: dict[str, Method], fresh: list[Trace]) -> list[Row]:
    rows = []
    for name, method in methods.items():
        rate = float(np.mean([len(method.alarm_times(trace)) > 0 for trace in fresh]))
        rows.append(row(TASK, "nominal", name, "false_alarm_rate", rate))
        rows.append(
            row(TASK, "nominal", name, "false_alarms_per_hour", rate * 3600 / EPISODE_SECONDS)
        )
    return rows


def _delay_rows(methods: dict[str, Method], change: str, traces: list[Trace]) -> list[Row]:
    rows, metric = [], "drift_delay_s" if change == DRIFT else "median_delay_s"
    for name, method in methods.items():
        misses = sum(np.isinf(method.delay(trace)) for trace in traces)
        rows.append(
            row(TASK, change, name, metric, round(float(np.median(_delays(method, traces))), 4))
        )
        rows.append(row(TASK, change, name, "misses", misses))
    return rows


def _delays(method: Method, traces: list[Trace]) -> list[float]:
    return [min(method.delay(trace), trace.trial.duration - trace.trial.onset) for trace in traces]
