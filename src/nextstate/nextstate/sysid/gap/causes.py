"""The causes of a gap: the fewest suspects that, fitted together, explain what all of them can."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice
from typing import Any

import numpy as np
from scipy import optimize

from nextstate.core.arrays import Array, rms
from nextstate.core.errors import InputError
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot
from nextstate.sysid.gap.suspects import Suspect, suspects
from nextstate.sysid.gap.zeros import fit_zeros, misses
from nextstate.sysid.offline.holdout import split_logs
from nextstate.sysid.offline.identification import starting_point
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.replay import replay, replay_changes
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.torque_balance import TorqueBalance
from nextstate.sysid.offline.windows import Windows

_WINDOWS, _NUDGE = 24, 1e-5
_EVALUATIONS = 8  # of a suspect alone; several together get twice as many
AS_GOOD, _ALIKE = 1.15, 0.002  # errors tie within this factor, plus this share of the travel
_TINY, _SMALL = 0.01, 0.04  # of the travel: no gap; and none unless the causes remove half
_EXPLAINS = 0.2  # of the error, the least that the causes have to remove
_STANDS_OUT = 0.6  # likewise
_MOST_CAUSES = 5  # a fit that needs more is bending them to an effect that is no suspect
_TRIES = 4  # sets of suspects that are refitted, of those that a linearisation proposes

Values = dict[Suspect, Array]


def find_causes(
    robot: Robot, described: Parameters, fitted: Windows, held_out: Windows
) -> tuple[str, list[dict[str, Any]]]:
    """The verdict, and every suspect: first the causes, the largest first, and then the rest."""
    rigid, fitted = RigidBody(robot), fitted.at_most(_WINDOWS)
    every = suspects(robot, described, TorqueBalance(rigid, fitted))
    fitter = _Fitter(rigid, described, fitted)

    def ends(values: Values) -> Array:
        return replay(rigid, fitter.model(values), held_out).position[:, -1]

    def error(values: Values) -> float:
        return rms(ends(values) - held_out.position[:, -1])

    unchanged, before = ends({}), error({}) + 1e-12
    travel = rms(held_out.position[:, -1] - held_out.position[:, 0])
    slack = min(_ALIKE * travel, 0.05 * before)
    alone = {suspect: fitter.fit({suspect: suspect.start}) for suspect in every}
    left = {suspect: error(values) for suspect, values in alone.items()}
    # A saturation has no slope until it bites, so it is only ever tried alone.
    together = fitter.fewest([each for each in every if each.name != "saturation"], slack)
    best, least = min(left.values()), _EXPLAINS
    if len(together) <= _MOST_CAUSES:
        best = min(best, error(together))
    else:  # then only a suspect that stands out alone is named
        least = _STANDS_OUT
    enough = AS_GOOD * best + slack
    sufficient = [suspect for suspect in every if left[suspect] <= enough]
    chosen = alone[sufficient[0]] if sufficient else together
    rows: list[dict[str, Any]] = []
    for suspect in every:
        own = {suspect: chosen[suspect]} if suspect in chosen else alone[suspect]
        rows.append(
            {
                "cause": suspect.name,
                "size": rms(ends(own) - unchanged) / before if suspect in chosen else 0.0,
                "removes": 1 - left[suspect] / before,
                "fit": suspect.describe(fitter.model(own)),
                "among_best": suspect in chosen or suspect in sufficient,
            }
        )
        if suspect.name == "payload":  # its ten inertial parameters, in its body's frame
            rows[-1]["load"] = (fitter.model(own).bodies - described.bodies).sum(0).tolist()
    removed = 1 - error(chosen) / before
    zeros = fit_zeros(rigid, described, fitted)
    left_by_zeros = rms(misses(rigid, described, held_out, zeros))
    removes = 1 - left_by_zeros / before
    if is_zero := AS_GOOD * left_by_zeros + slack < error(chosen):
        rows, removed = [row | {"size": 0.0, "among_best": False} for row in rows], removes
    fit = f"{', '.join(f'{each:.3f}' for each in zeros)} rad too high"
    figures = {"size": is_zero * removes, "removes": removes, "fit": fit, "among_best": is_zero}
    rows.append({"cause": "encoder zeros", **figures})
    rows.sort(key=lambda row: (-row["size"], -row["removes"]))
    return verdict_of(rows, before / (travel + 1e-300), removed, least), rows


def verdict_of(
    rows: list[dict[str, Any]], error: float, removed: float, least: float = _EXPLAINS
) -> str:
    """``error`` is the description's over the travel, and the causes remove a share of that."""
    if error < (_SMALL if removed < 0.5 else _TINY):
        return "none"
    return "unexplained" if removed < least else str(rows[0]["cause"])


def causes_in(robot: Robot, logs: Sequence[Log]) -> list[dict[str, Any]]:
    """Only those that explain the first log's gap, the largest first. None if it is too short."""
    described = starting_point(robot, logs[:1], None)
    try:
        split = split_logs(logs[:1], robot, described.drive)
    except InputError:
        return []
    verdict, rows = find_causes(robot, described, split.fitted, split.held_out)
    return [] if verdict in ("none", "unexplained") else [row for row in rows if row["size"]]


class _Fitter:
    """Least squares on the replayed positions, halfway through each window and at its end."""

    def __init__(self, rigid: RigidBody, described: Parameters, windows: Windows) -> None:
        self._rigid, self._described, self._windows = rigid, described, windows
        self._steps = sorted({(windows.steps + 1) // 2, windows.steps})

    def model(self, values: Values) -> Parameters:
        """The description with some effects."""
        parameters = self._described
        for suspect, x in values.items():
            parameters = suspect.apply(parameters, x)
        return parameters

    def fit(self, start: Values) -> Values:
        """The same suspects at their best."""
        unit, ends = rms(self._errors(start)) + 1e-12, np.cumsum([len(x) for x in start.values()])

        def named(x: Array) -> Values:
            return dict(zip(start, np.split(x, ends[:-1]), strict=True))

        found = optimize.least_squares(
            lambda x: self._errors(named(x)) / unit,
            np.concatenate(list(start.values())),
            lambda x: self._slopes(named(x), self._nudged(named(x))) / unit,
            _bounds(list(start)),
            ftol=0.02,
            max_nfev=_EVALUATIONS * min(len(start), 2),
        )
        return named(found.x)

    def fewest(self, every: Sequence[Suspect], slack: float) -> Values:
        """A fit of as few as do about as well as all. Of equally few, the simplest."""
        whole = self.fit(self.fit({suspect: suspect.start for suspect in every}))
        enough = AS_GOOD * rms(self._errors(whole)) + slack
        for some in islice(self._promising(whole, enough), _TRIES):
            if rms(self._errors(found := self.fit(some))) <= enough:
                return found
        return whole

    def _promising(self, whole: Values, enough: float) -> Iterator[Values]:
        """Sets that suffice when the replay is linearised about the fit of all, with values."""
        every, centre = list(whole), self.model(whole).vector()
        without = [self.model({s: x for s, x in whole.items() if s is not out}) for out in every]
        removals = [_NUDGE * (each.vector() - centre) for each in without]
        errors, slopes = self._errors(whole), self._slopes(whole, self._nudged(whole) + removals)
        owners = np.repeat(np.arange(len(every)), [len(x) for x in whole.values()])
        x, (lower, upper) = np.concatenate(list(whole.values())), _bounds(every)
        by_value, by_removal = slopes[:, : len(x)], slopes[:, len(x) :]
        for count in range(1, len(every)):
            for kept in combinations(range(len(every)), count):
                free = np.isin(owners, kept)
                missed = errors + np.delete(by_removal, kept, axis=1).sum(axis=1)
                change = np.linalg.lstsq(by_value[:, free], -missed, rcond=1e-6)[0]
                if rms(missed + by_value[:, free] @ change) > enough:
                    continue  # not even without bounds, which are slower to keep to
                room = (lower - x)[free], (upper - x)[free]
                found = optimize.lsq_linear(by_value[:, free], -missed, room, method="bvls")
                if rms(found.fun) <= enough:
                    moved = np.clip(x[free] + found.x, lower[free], upper[free])
                    yield {every[index]: moved[owners[free] == index] for index in kept}

    def _errors(self, values: Values) -> Array:
        replayed = replay(self._rigid, self.model(values), self._windows).position
        return (replayed - self._windows.position)[:, self._steps].ravel()

    def _nudged(self, values: Values) -> list[Array]:
        """How the parameters change with a nudge of each value."""
        centre = self.model(values).vector()
        return [
            self.model(values | {suspect: x + nudge}).vector() - centre
            for suspect, x in values.items()
            for nudge in _NUDGE * np.eye(len(x))
        ]

    def _slopes(self, values: Values, changes: list[Array]) -> Array:
        known = self._rigid, self.model(values), np.transpose(changes), self._windows, self._steps
        return np.nan_to_num(replay_changes(*known)[1]).reshape(-1, len(changes)) / _NUDGE


def _bounds(some: Sequence[Suspect]) -> tuple[Array, Array]:
    lower, upper = (
        np.concatenate([np.broadcast_to(each.bounds[side], each.start.shape) for each in some])
        for side in (0, 1)
    )
    return lower, upper
