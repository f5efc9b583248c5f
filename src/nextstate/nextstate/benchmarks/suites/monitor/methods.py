"""The detectors that the monitor suite compares, each as a statistic over an episode."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from nextstate.arrays import Array
from nextstate.benchmarks.suites.monitor.episodes import Trial
from nextstate.control.model import Model
from nextstate.control.regressor.physics import PhysicsLayer
from nextstate.learning.calibrate import (
    SCALE_QUANTILE,
    calibrate_signals,
    conformal_threshold,
    cusum_statistics,
    scale_episodes,
)
from nextstate.robot.robot import Robot
from nextstate.safety.signals import SIGNALS, ErrorSignals, Transitions

_FILTER_TIMES = (0.0, 0.02, 0.05, 0.1, 0.2)  # s, among which the baselines are tuned


@dataclass(frozen=True)
class Trace:
    """A trial with the frozen model's errors, which are NaN on ticks that are not judged."""

    trial: Trial
    error: Array  # shape (N, J)
    signals: Array  # shape (N, C, J)

    @classmethod
    def of(cls, robot: Robot, model: Model, trial: Trial) -> "Trace":
        """Replay a trial."""
        physics, (ticks, joints) = PhysicsLayer(robot), trial.segment.position.shape
        filters = ErrorSignals(robot, physics)
        error = np.full((ticks, joints), np.nan)
        signals = np.full((ticks, len(SIGNALS), joints), np.nan)
        for transition in Transitions(robot, physics).replay(trial.segment, model):
            signals[transition.tick] = filters.update(transition, model)
            error[transition.tick] = filters.error
        return cls(trial, error, signals)


@dataclass(frozen=True)
class Method:
    """A calibrated detector. ``statistic`` has shape (N,)."""

    setting: str
    statistic: Callable[[Trace], Array]
    threshold: float

    def alarm_times(self, trace: Trace) -> Array:
        """The stamps at which it is above its threshold."""
        return trace.trial.segment.time[self.statistic(trace) > self.threshold]

    def delay(self, trace: Trace) -> float:
        """From the change to the first alarm. Infinite for none, or for one before the change."""
        delays = self.alarm_times(trace) - trace.trial.onset
        return float(delays[0]) if len(delays) and delays[0] > -1e-6 else np.inf


def ours(robot: Robot, model: Model, nominal: list[Trace], rate: float, seconds: float) -> Method:
    """The monitor's detector, calibrated as ``train`` does it."""
    calibration = calibrate_signals(robot, model, [t.signals for t in nominal], rate, seconds)
    if calibration is None:
        raise RuntimeError("the nominal episodes hold no data to calibrate on")
    scales = np.array(calibration.scales)
    return Method(
        calibration.describe(),
        lambda trace: cusum_statistics(trace.signals, scales),
        calibration.threshold,
    )


def baselines(robot: Robot, nominal: list[Trace], rate: float) -> dict[str, list[Method]]:
    """Every variant of each baseline, calibrated on the same episodes by the same rule."""
    signals: dict[str, dict[str, Callable[[Trace], Array]]] = {
        "velocity_threshold": {
            "velocity": lambda t: t.trial.segment.velocity,
            "velocity error": lambda t: t.trial.segment.velocity - t.trial.reference_velocity,
        },
        "residual_threshold": {"one-step error": lambda t: np.nan_to_num(t.error)},
    }
    return {
        method: [
            _threshold_method(
                f"{name}, {time:g} s filter", signal, time / robot.period, nominal, rate
            )
            for name, signal in variants.items()
            for time in _FILTER_TIMES
        ]
        for method, variants in signals.items()
    }


def _threshold_method(
    setting: str, signal: Callable[[Trace], Array], ticks: float, nominal: list[Trace], rate: float
) -> Method:
    share = -np.expm1(-1 / ticks) if ticks else 1.0

    def size(trace: Trace) -> Array:
        smooth = lfilter([share], [1, share - 1], signal(trace), axis=0)
        return np.asarray(np.abs(smooth) * np.isfinite(trace.error))  # the same warm-up for all

    aside = scale_episodes(len(nominal), rate)
    scales = np.quantile(np.concatenate([size(t) for t in nominal[:aside]]), SCALE_QUANTILE, axis=0)

    def statistic(trace: Trace) -> Array:
        return np.asarray((size(trace) / scales).max(1))

    threshold, _ = conformal_threshold([statistic(t).max() for t in nominal[aside:]], rate)
    return Method(setting, statistic, threshold)
