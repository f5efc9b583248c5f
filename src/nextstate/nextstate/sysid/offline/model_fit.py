"""Fitting the physics layer and the motors' timing to logs, pulled toward the description."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nextstate.control.model import Model
from nextstate.core.arrays import Array
from nextstate.core.ticks import State, Timing
from nextstate.estimation.noise import Noise
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.sim.motor import CommandHistory
from nextstate.sysid.offline.posterior import LinearisedRegression, Posterior
from nextstate.sysid.online.rls import OUTLIER
from nextstate.sysid.rows.source import RowSource, make_rows
from nextstate.sysid.rows.unknowns import Unknowns

_ROUGH_PASSES, _FINE_PASSES = 10, 4
_SETTLED = 4.0  # the squared step for each joint, in standard deviations
_ROUGH_TICKS, _LEAST_ROUGH = 1200, 2.0  # enough to get near the answer; s of each segment
_LONGEST_ECHO, _ECHO_WEIGHT = 6.0, 4.0  # s; the fit absorbs most of a systematic error
_LEAST_VARIANCE = 0.05
_BLOCK = 256  # ticks whose rows are in memory at once


def fit_parameters(robot: Robot, segments: list[Segment], noise: Noise, model: Model) -> Model:
    """Gauss-Newton from a model's values. Its network stays, and so does a trained one's timing."""
    unknowns = Unknowns(robot, Timing())
    source = make_rows(robot, unknowns, model, offline=True)
    values = np.concatenate([model.values, unknowns.place_of(model.timing)])
    found, timing = Posterior(values, model.covariance, 0.0), model.timing

    def linearise(data: list[Segment], boldly: bool = False) -> LinearisedRegression:
        source.use(found.values, found.values, np.sqrt(found.covariance.diagonal()))
        products = _products(robot, source, data, noise, unknowns.size, boldly)
        return LinearisedRegression(robot, unknowns, found.values, *products)

    def descend(data: list[Segment], timing: Timing | None, passes: int) -> None:
        nonlocal found
        for _ in range(passes):
            problem = linearise(data, boldly=timing is None)
            found = problem.solve(timing)
            step = found.values - problem.point
            if step @ problem.products[:-1, :-1] @ step < _SETTLED * len(robot.joints):
                return

    if not model.id:
        descend(_beginnings(segments, robot.period), None, _ROUGH_PASSES)
        problem = linearise(segments)
        timing = problem.best_timing(problem.solve(None))
        found = problem.solve(timing)
    descend(segments, timing, _FINE_PASSES)
    own = slice(unknowns.count)
    covariance = found.covariance[own, own]
    return replace(model, values=found.values[own], covariance=covariance, timing=timing)


def _beginnings(segments: list[Segment], period: float) -> list[Segment]:
    share = _ROUGH_TICKS / sum(len(each.time) for each in segments)
    least = round(_LEAST_ROUGH / period)
    every = math.ceil(len(segments) * least / (2 * _ROUGH_TICKS))
    return [each[: max(round(share * len(each.time)), least)] for each in segments[::every]]


def _rows(robot: Robot, source: RowSource, segment: Segment, noise: Noise) -> Iterator[Array]:
    sent = CommandHistory(robot.period)
    source.restart()
    stopped = np.broadcast_to(robot.on_stop(segment.position), len(segment.time))
    signals = segment.position, segment.velocity, segment.command, stopped
    for position, velocity, command, is_stopped in zip(*signals, strict=True):
        if is_stopped:
            source.restart()
        elif sent.commands is not None:
            rows = source.add(State(position, velocity), sent.commands, noise)
            if rows is not None:
                yield rows
        sent.push(command)


def _products(
    robot: Robot, source: RowSource, segments: list[Segment], noise: Noise, size: int, boldly: bool
) -> tuple[Array, float]:
    """The rows' products with each other, and how many independent rows they are worth.

    Far from the answer the errors are so systematic that the data would count for nothing, and
    the prior would hold everything still. ``boldly`` takes the rows for independent.
    """
    products: Any = 0.0
    errors = []
    for segment in segments:
        stream = _rows(robot, source, segment, noise)
        while block := [rows for _, rows in zip(range(_BLOCK), stream, strict=False)]:
            table = np.array(block)
            table /= np.maximum(np.abs(table[..., -1:]) / OUTLIER, 1.0)
            errors.append(table[..., -1].copy())
            flat = table.reshape(-1, table.shape[-1])
            products = products + flat.T @ flat
    if not errors:
        return np.zeros((size + 1, size + 1)), 0.0
    if len(products) > size + 1:
        products = _projected(products, size)
    joined = np.concatenate(errors)
    seconds = robot.period * sum(len(each.time) for each in segments)
    echo = 0.0 if boldly else _echo(joined, _LONGEST_ECHO * len(joined) / seconds)
    repeats = source.caution + _ECHO_WEIGHT * echo
    # A smooth error needs a large drift to follow it, which overstates each row's noise.
    variance = float(np.clip(np.mean(joined**2), _LEAST_VARIANCE, 1.0))
    return products / (repeats * variance), joined.size / repeats


def _projected(products: Array, size: int) -> Array:
    """Two-stage least squares: keeps only what the instruments, the first columns, explain."""
    scale = np.sqrt(products.diagonal()[:size])[:, None] + 1e-150
    own, cross = products[:size, :size] / scale / scale.T, products[:size, size:] / scale
    return np.asarray(cross.T @ np.linalg.solve(own + 1e-9 * np.eye(size), cross))


def _echo(errors: Array, longest: float) -> float:
    """The autocorrelation beyond chance, summed over lags.

    A real robot's errors are mostly systematic, and come again whenever the motion does. Ten
    periods of one sine then teach no more than one, and the description must fill in the rest.
    """
    spectrum = np.abs(np.fft.rfft(errors, 2 * len(errors), axis=0)) ** 2
    correlation = np.fft.irfft(spectrum, axis=0)[: int(min(longest, len(errors) / 2)) + 1]
    beyond = np.abs(correlation[1:]) / (correlation[0] + 1e-18) - 2.5 / np.sqrt(len(errors))
    return float(np.maximum(beyond, 0.0).sum() / errors.shape[1])
