"""The monitor suite's iiwa: how soon changes are found, with a model and with none."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np

from nextstate.core.ticks import EpisodePlan
from nextstate.learning.train import train_model
from nextstate.robot.robot import load_robot
from nextstate.sim.gaps.gap import demo_gap
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.monitor import episodes
from nextstate_benchmarks.suites.monitor.episodes import (
    CHANGES,
    DRIFT,
    EPISODE_SECONDS,
    DetectionTrial,
)
from nextstate_benchmarks.suites.monitor.methods import (
    DetectionMethod,
    Trace,
    baselines,
    first_delay,
    ours,
)

TASK, UNTRAINED_TASK = "iiwa", "iiwa_no_model"
_RATE = 0.01
_GAP_SEED = 0
_FIRST_SEED, _FIRST_UNTRAINED_SEED = 10_000, 20_000
_LEAD = 14.0  # s more before a change, in which a detector with no model calibrates itself
_MORE_DELAYS = 4
_SOON = 0.25  # s


@dataclass(frozen=True)
class _Size:
    """Numbers of episodes. Tuning and trials are for each kind of change."""

    training: int  # of 5 s
    calibration: int
    fresh: int
    tuning: int
    trials: int
    drifts: int
    untrained: int


_FULL = _Size(training=12, calibration=125, fresh=100, tuning=2, trials=14, drifts=3, untrained=7)
_QUICK = _Size(training=5, calibration=30, fresh=20, tuning=1, trials=3, drifts=1, untrained=1)


def run(request: Request) -> dict[str, Any]:
    """Train, calibrate, tune the baselines and score, each on episodes of its own."""
    size, seeds = _QUICK if request.quick else _FULL, count(_FIRST_SEED)
    robot = load_robot("iiwa")
    gap = demo_gap(robot, _GAP_SEED)
    request.progress(f"Training on {5 * size.training} s")
    plans = [EpisodePlan(seed, 5.0, exploration=1.0) for seed in islice(seeds, size.training)]
    segments = [trial.segment for trial in episodes.run_plans(robot, gap, None, plans)]
    held_out = max(size.training // 5, 1)
    model = train_model(robot, segments[held_out:], segments[:held_out], seed=0)

    def traces(trials: Iterable[DetectionTrial]) -> list[Trace]:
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
    methods = {"nextstate": ours(model)}
    for name, variants in baselines(robot, calibration, _RATE).items():
        methods[name] = min(variants, key=lambda method: np.mean(_delays(method, tuning)))
    rows = _false_alarm_rows(methods, nominal(size.fresh, "scoring"))
    for change in CHANGES:
        request.progress(f"Episodes with a change: {change}")
        found = changed(change, size.drifts if change == DRIFT else _repeats(change, size.trials))
        for name, method in methods.items():
            delays = [method.delay(trace) for trace in found]
            rows += _delay_rows(TASK, change, name, delays, [trace.trial for trace in found])
    notes = [
        f"{TASK}: {size.fresh} fresh nominal episodes of {EPISODE_SECONDS:g} s, {size.trials} for "
        f"each change ({_MORE_DELAYS} times as many for added delay) and {size.drifts} of drift. "
        "A miss counts as the rest of its episode.",
        *(f"{name}: {method.setting}" for name, method in methods.items()),
    ]
    return {"rows": rows, "notes": notes}


def run_untrained(request: Request) -> dict[str, Any]:
    """The same sudden changes, once the arm has moved for a quarter of a minute."""
    number, seeds = (_QUICK if request.quick else _FULL).untrained, count(_FIRST_UNTRAINED_SEED)
    robot, rows = load_robot("iiwa"), []
    gap = demo_gap(robot, _GAP_SEED)
    for change in (each for each in CHANGES if each != DRIFT):
        request.progress(f"Episodes with no model and a change: {change}")
        batch = islice(seeds, _repeats(change, number))
        trials = [episodes.changed_trial(robot, gap, None, change, seed, _LEAD) for seed in batch]
        delays = [first_delay(np.array(trial.alarms), trial.onset) for trial in trials]
        rows += _delay_rows(UNTRAINED_TASK, change, "nextstate", delays, trials)
    note = f"{number} episode(s) for each change, {_MORE_DELAYS} times as many for added delay."
    return {"rows": rows, "notes": [f"{UNTRAINED_TASK}: {note}"]}


def _repeats(change: str, usual: int) -> int:
    """The time to find added delay varies most, since it shows only while commands change."""
    return usual * (_MORE_DELAYS if change == "added_delay" else 1)


def _false_alarm_rows(methods: dict[str, DetectionMethod], fresh: list[Trace]) -> list[Row]:
    rows = []
    for name, method in methods.items():
        rate = float(np.mean([len(method.alarm_times(trace)) > 0 for trace in fresh]))
        rows.append(row(TASK, "nominal", name, "false_alarm_rate", rate))
        rows.append(
            row(TASK, "nominal", name, "false_alarms_per_hour", rate * 3600 / EPISODE_SECONDS)
        )
    return rows


def _delay_rows(
    task: str, change: str, method: str, delays: list[float], trials: list[DetectionTrial]
) -> list[Row]:
    bounded = np.minimum(delays, [trial.duration - trial.onset for trial in trials])
    values = {
        "drift_delay_s" if change == DRIFT else "median_delay_s": round(np.median(bounded), 4),
        "misses": np.isinf(delays).sum(),
    }
    if change != DRIFT:
        values["share_found_in_0.25_s"] = round(np.mean(bounded < _SOON + 1e-6), 3)
    return [row(task, change, method, *item) for item in values.items()]


def _delays(method: DetectionMethod, traces: list[Trace]) -> list[float]:
    return [min(method.delay(trace), trace.trial.duration - trace.trial.onset) for trace in traces]
