"""Judging each case against direct, and the benchmark's rows."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, median

from scipy.stats import hypergeom

from nextstate_benchmarks.suites import Row, row
from nextstate_benchmarks.suites.harm.results import METHODS, Result, RunFigures, Score

_ERROR_FACTOR, _ERROR_SLACK = 1.1, 0.0002  # and rad
_JITTER_FACTOR = 1.5
_CHANCE = 0.05  # below which more falls than direct's are taken for harm
_COSTLY = 0.02  # rad of direct's error
_TIMING_SHARE, _TIMING_SLACK = 0.2, 0.005  # and s


def is_harmed(result: Result, method: str) -> bool:
    """A refusal, more stops than direct, or a larger error while moving."""
    direct, score = result.scores["direct"], result.scores[method]
    if score.refusal:
        return True
    stops, usual = len(score.stops), len(direct.stops)
    if result.is_walker:  # Fisher's exact test, one-sided
        runs = score.runs + direct.runs
        return bool(hypergeom.sf(stops - 1, runs, stops + usual, score.runs) < _CHANCE)
    pairs = _pairs(result, method)
    stops_alone = any(ours and theirs and ours.stops and not theirs.stops for ours, theirs in pairs)
    return stops_alone or _errs_more(*pairs[0])


def is_calm(result: Result, method: str) -> bool:
    """Whether the command's jitter is within bounds wherever direct completed a run."""

    def is_within(ours: RunFigures | None, theirs: RunFigures | None) -> bool:
        if ours is None or theirs is None:
            return False
        if theirs.jitter is None:
            return True
        bound = _JITTER_FACTOR * theirs.jitter + result.encoder_worth
        return ours.jitter is not None and ours.jitter <= bound

    return all(is_within(*pair) for pair in _pairs(result, method))


def is_timed_well(result: Result) -> bool:
    """Whether ``train`` reported about the true delay plus lag."""
    reported, truth = result.scores["model"].lateness, result.lateness
    slack = max(_TIMING_SLACK, _TIMING_SHARE * truth)
    return reported is not None and abs(reported - truth) <= slack + 1e-9


def improvement(result: Result, method: str) -> float | None:
    """Direct's error over the method's, on an arm whose gap is costly. A stop or refusal is 0."""
    ours, theirs = _pairs(result, method)[0]
    if theirs is None or theirs.error is None or theirs.error <= _COSTLY:
        return None
    return 0.0 if ours is None or ours.stops or not ours.error else theirs.error / ours.error


def misses(result: Result) -> list[str]:
    """The bounds that a case breaks, by method."""
    found = []
    for method in _compared(result):
        found += [f"{method} harms"] * is_harmed(result, method)
        found += [f"{method} jitters"] * (not is_calm(result, method))
    return found + ["timing"] * ("model" in result.scores and not is_timed_well(result))


def line(result: Result) -> str:
    """A case for people to read, with the bounds that it breaks."""
    return result.line() + "".join(f" [{miss}]" for miss in misses(result))


def summarise(set_name: str, results: Iterable[Result]) -> list[Row]:
    """``gap`` names the cases that a figure is over. A figure with no cases is left out."""
    results, rows = list(results), []
    for method in METHODS[1:]:
        own = [result for result in results if method in _compared(result)]
        for group, metric, value in _figures(own, method) if own else ():
            rows.append(row(set_name, group, method, metric, value))
    if trained := [result for result in results if "model" in result.scores]:
        refusals = sum(bool(result.scores["model"].refusal) for result in trained)
        rows.append(row(set_name, "all", "model", "refusals", refusals))
        well = fmean(map(is_timed_well, trained))
        rows.append(row(set_name, "all", "model", "timing_within_share", well))
    return rows


def _figures(results: Sequence[Result], method: str) -> Iterable[tuple[str, str, float]]:
    yield "all", "cases", len(results)
    yield "all", "harmed_cases", sum(is_harmed(result, method) for result in results)
    yield "all", "jitter_within_share", fmean(is_calm(result, method) for result in results)
    if arms := [result for result in results if not result.is_walker]:
        yield "arms", "worse_standing_cases", sum(_errs_more(*_pairs(r, method)[1]) for r in arms)
    if gains := [gain for result in arms if (gain := improvement(result, method)) is not None]:
        yield "costly_arms", "cases", len(gains)
        yield "costly_arms", "median_improvement", median(gains)
    groups: dict[str, Callable[[Score], bool]] = {
        "walkers": lambda direct: True,
        "falling_walkers": lambda direct: 2 * len(direct.stops) >= direct.runs,
    }
    for group, belongs in groups.items():
        if chosen := [r for r in results if r.is_walker and belongs(r.scores["direct"])]:
            yield group, "cases", len(chosen)
            yield group, "falls", sum(_falls(result, method) for result in chosen)
            yield group, "direct_falls", sum(_falls(result, "direct") for result in chosen)


def _falls(result: Result, method: str) -> int:
    score = result.scores[method]
    return result.scores["direct"].runs if score.refusal else len(score.stops)


def _compared(result: Result) -> list[str]:
    return [m for m in METHODS[1:] if m in result.scores and "direct" in result.scores]


def _pairs(result: Result, method: str) -> list[tuple[RunFigures | None, RunFigures | None]]:
    """The method's and direct's, moving and then standing."""
    direct, score = result.scores["direct"], result.scores[method]
    return [(score.moving, direct.moving), (score.standing, direct.standing)]


def _errs_more(ours: RunFigures | None, theirs: RunFigures | None) -> bool:
    """A run that direct did not complete sets no bound."""
    if ours is None or theirs is None or ours.error is None or theirs.error is None:
        return False
    return not theirs.stops and ours.error > _ERROR_FACTOR * theirs.error + _ERROR_SLACK
