"""The change detector's threshold, by split conformal prediction over held-out episodes."""

import math
from collections.abc import Sequence

import numpy as np

from nextstate.arrays import Array
from nextstate.control.calibration import Calibration
from nextstate.control.model import Model
from nextstate.control.regressor.physics import PhysicsLayer
from nextstate.errors import InputError
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.safety.cusum import LEAST_THRESHOLD, Cusum
from nextstate.safety.signals import SIGNALS, ErrorSignals, Transitions, rough_scales

SCALE_QUANTILE = 0.995
_LEAST_SECONDS = 0.5
_LEAST_SCALE = 0.03  # of the rough guess, for a signal that the data never stirred
_ENOUGH_EPISODES = 24  # a fifth for the scales leaves the 19 that support 5 %
_SCARCITY_WIDENING = 1.5  # a few seconds do not show how large a healthy error can get


def calibrate(
    robot: Robot,
    model: Model,
    held_out: list[Segment],
    false_alarm_rate: float = 0.01,
    episode_seconds: float = 2.0,
) -> Calibration | None:
    """Calibrate on nominal data that the model was not fitted on; None if there is next to none.

    The segments are cut into episodes. The first ones set the signals' scales, and the others the
    threshold. With too few for the rate asked for, the result states the rate that they support.
    """
    runs = [_signals(robot, model, segment) for segment in held_out]
    return calibrate_signals(robot, model, runs, false_alarm_rate, episode_seconds)


def calibrate_signals(
    robot: Robot, model: Model, runs: list[Array], false_alarm_rate: float, episode_seconds: float
) -> Calibration | None:
    """Like ``calibrate``, from each segment's signals: shape (N, C, J), NaN where not judged."""
    if not 0 < false_alarm_rate < 1:
        raise InputError(f"false-alarm rate: got {false_alarm_rate}. Accepted: between 0 and 1")
    runs = [run for run in runs if np.isfinite(run).any()]
    if sum(len(run) for run in runs) * robot.period < _LEAST_SECONDS:
        return None
    length = max(round(episode_seconds / robot.period), 1)
    episodes = [
        (index, slice(start, start + length))
        for index, run in enumerate(runs)
        for start in range(0, len(run) - length + 1, length)
    ]
    aside = scale_episodes(len(episodes), false_alarm_rate)
    for_scales = [runs[index][rows] for index, rows in episodes[:aside]] or runs
    scales = np.nanquantile(np.abs(np.concatenate(for_scales)), SCALE_QUANTILE, axis=0)
    scales = np.fmax(scales, rough_scales(robot, model, _LEAST_SCALE))
    statistics = [cusum_statistics(run, scales) for run in runs]
    maxima = [statistics[index][rows].max() for index, rows in episodes[aside:]]
    threshold, supported = conformal_threshold(maxima, false_alarm_rate)
    # Wider scales and a higher threshold only make alarms rarer, so the bound still holds.
    widening = _SCARCITY_WIDENING if len(episodes) < _ENOUGH_EPISODES else 1.0
    return Calibration(
        scales=(widening * scales).tolist(),
        threshold=max(threshold, LEAST_THRESHOLD),
        episodes=len(maxima),
        episode_seconds=length * robot.period,
        false_alarm_rate=supported,
    )


def scale_episodes(count: int, false_alarm_rate: float) -> int:
    """How many episodes to spend on the scales. They cannot also vouch for the threshold."""
    if count < _ENOUGH_EPISODES:
        return (count + 1) // 2
    spare = count - (math.ceil(1 / false_alarm_rate) - 1)
    return min(math.ceil(count / 5), spare) if spare >= 5 else math.ceil(count / 5)


def conformal_threshold(maxima: Sequence[float], false_alarm_rate: float) -> tuple[float, float]:
    """A threshold, and the chance that one more episode like these exceeds it, at most."""
    if not len(maxima):
        return 0.0, 1.0
    rank = max(math.floor(false_alarm_rate * (len(maxima) + 1) + 1e-9), 1)
    return float(sorted(maxima)[-rank]), rank / (len(maxima) + 1)


def _signals(robot: Robot, model: Model, segment: Segment) -> Array:
    physics = PhysicsLayer(robot)
    filters = ErrorSignals(robot, physics)
    signals = np.full((len(segment.time), len(SIGNALS), len(robot.joints)), np.nan)
    for transition in Transitions(robot, physics).replay(segment, model):
        signals[transition.tick] = filters.update(transition, model)
    return signals


def cusum_statistics(signals: Array, scales: Array) -> Array:
    """The statistic on each tick. It runs on through a segment, as it does on the robot."""
    cusum = Cusum(scales)
    return np.array([cusum.update(row, 0.0) for row in np.nan_to_num(signals)])
