"""The detectors that the monitor suite compares."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from nextstate.control.model import Model
from nextstate.control.physics import PhysicsLayer
from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot
from nextstate.safety.detection.signals import ErrorSignals, TransitionStream
from nextstate_benchmarks.suites.monitor.episodes import DetectionTrial

_FILTER_TIMES = (0.0, 0.02, 0.05, 0.1, 0.2)  # s, among which the baselines are tuned
_SCALE_SHARE, _SCALE_QUANTILE = 0.2, 0.995  # of the nominal episodes, which then set no threshold


@dataclass(frozen=True)
class Trace:
    """A trial with the frozen model's errors, which are NaN on ticks that are not judged."""

    trial: DetectionTrial
    error: Array  # shape (N, J)

    @classmethod
    def of(cls, robot: Robot, model: Model, trial: DetectionTrial) -> "Trace":
        """Replay a trial."""
        physics, error = PhysicsLayer(robot), np.full(trial.segment.position.shape, np.nan)
        filters = ErrorSignals(robot, physics, model)
        for transition in TransitionStream(robot, physics).replay(trial.segment, model):
            filters.update(transition)
            error[transition.tick] = filters.error
        return cls(trial, error)


@dataclass(frozen=True)
class DetectionMethod:
    """A calibrated detector."""

    setting: str
    alarm_times: Callable[[Trace], Array]

    def delay(self, trace: Trace) -> float:
        """As ``first_delay``."""
        return first_delay(self.alarm_times(trace), trace.trial.onset)


def first_delay(alarms: Array, onset: float) -> float:
    """From the change to the first alarm. Infinite for none, or for one before the change."""
    return float(alarms[0] - onset) if len(alarms) and alarms[0] > onset - 1e-6 else np.inf


def ours(model: Model) -> DetectionMethod:
    """The monitor's own alarms, as it raised them during each episode."""
    setting = model.calibration.describe() if model.calibration else "calibrating itself"
    return DetectionMethod(setting, lambda trace: np.array(trace.trial.alarms))


def conformal_threshold(maxima: Sequence[float], rate: float) -> float:
    """One more episode like these exceeds it with a chance of ``rate``, or 1 / (n + 1) if more."""
    return float(sorted(maxima)[-max(math.floor(rate * (len(maxima) + 1) + 1e-9), 1)])


def baselines(robot: Robot, nominal: list[Trace], rate: float) -> dict[str, list[DetectionMethod]]:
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
) -> DetectionMethod:
    share = -np.expm1(-1 / ticks) if ticks else 1.0

    def size(trace: Trace) -> Array:
        smooth = lfilter([share], [1, share - 1], signal(trace), axis=0)
        return np.asarray(np.abs(smooth) * np.isfinite(trace.error))  # the same warm-up for all

    aside = math.ceil(_SCALE_SHARE * len(nominal))
    scales = np.quantile(
        np.concatenate([size(t) for t in nominal[:aside]]), _SCALE_QUANTILE, axis=0
    )

    def statistic(trace: Trace) -> Array:
        return np.asarray((size(trace) / scales).max(1))

    threshold = conformal_threshold([statistic(t).max() for t in nominal[aside:]], rate)
    return DetectionMethod(
        setting, lambda trace: trace.trial.segment.time[statistic(trace) > threshold]
    )
