"""From each method's scores to the benchmark's rows, intervals and curves."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np

from nextstate_benchmarks.intervals import interval
from nextstate_benchmarks.suites import row
from nextstate_benchmarks.suites.transfer.study import Curve, MethodScore

_GOOD_SCORE = 0.8

Cell = tuple[str, str, str]  # task, gap, method


def summarise(findings: Mapping[Cell, MethodScore]) -> dict[str, Any]:
    """The gap ``mean`` is each seed's mean over the gaps."""
    curves = {cell: finding.curve for cell, finding in findings.items()}
    for task, method in dict.fromkeys((task, method) for task, _, method in findings):
        own = [each.curve for cell, each in findings.items() if cell[::2] == (task, method)]
        curves[task, "mean", method] = {
            samples: np.mean([curve[samples] for curve in own], axis=0).tolist()
            for samples in own[0]
        }
    result: dict[str, Any] = {"rows": [], "intervals": [], "curves": [], "tuned": []}
    for cell, curve in curves.items():
        names, samples = dict(zip(("task", "gap", "method"), cell, strict=True)), max(curve)
        scores = curve[samples]
        result["rows"] += [row(*cell, "score", fmean(scores)), row(*cell, "samples", samples)]
        if cell[1] == "mean":
            result["rows"].append(row(*cell, "score_capped", _capped_mean(findings, cell)))
        if cell[1] == "mean" and len(curve) > 1:
            result["rows"].append(row(*cell, *_samples_needed(curve)))
        result["intervals"].append(names | interval(scores) | {"seeds": scores})
        if samples:
            means = [float(np.mean(each)) for each in curve.values()]
            result["curves"].append(names | {"samples": list(curve), "score": means})
        if cell in findings and findings[cell].tuned:
            result["tuned"].append(names | findings[cell].tuned)
    return result


def _capped_mean(findings: Mapping[Cell, MethodScore], mean: Cell) -> float:
    """A score above 1, as at a faster pace, must not hide a loss on another gap."""
    own = [each.curve for cell, each in findings.items() if cell[::2] == mean[::2]]
    return fmean(min(fmean(curve[max(curve)]), 1.0) for curve in own)


def _samples_needed(curve: Curve) -> tuple[str, int]:
    enough = [samples for samples, scores in curve.items() if np.mean(scores) >= _GOOD_SCORE]
    return ("samples_to_0.8", enough[0]) if enough else ("samples_short_of_0.8", max(curve))
