"""How far a mean over seeds can be trusted."""

from collections.abc import Sequence
from statistics import fmean

from scipy import stats


def interval(values: Sequence[float]) -> dict[str, float]:
    """Student's 95 % interval of the mean, as ``low`` and ``high``."""
    half = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return {"low": fmean(values) - half, "high": fmean(values) + half}
