"""The timing and the inertia, from the torque steps of the arming test.

Its strokes are too slow for the online filter, which takes such a joint to be stuck. But each push
ends at once, while the joint slides. Friction and loads are the same just before and just after, so
the velocity then shows only how late the motors are and how heavy the joint is.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from nextstate.control.model import UNKNOWN_TIMING
from nextstate.control.prior import usual_payload
from nextstate.core.arrays import Array
from nextstate.core.ticks import Mode, Step, Timing
from nextstate.robot.robot import Robot
from nextstate.sim.motor import acting_weights, history_length
from nextstate.sysid.rows.unknowns import timing_prior

_LONGEST_TEST = 8.0  # s
_REACH = 0.08  # s before and after a step that are fitted
_SLIDING = 3.0  # times a velocity's noise
_LEAST_SAMPLES = 5  # of one stroke
_LIGHTEST = 0.5  # of a joint's described inertia; or any lag would fit, on a joint light enough
_CAUTION = 4.0  # samples that count as one, since friction and the neighbours are not white noise
_DECISIVE = 0.02  # s of deviation; with more, it is better to wait for a motion


@dataclass(frozen=True)
class StepFit:
    """What the steps have shown."""

    timing: Timing
    deviation: float  # s, of delay and lag together
    inertia: Array  # kg m^2 that only its rotor explains, for each joint; infinite if unseen


class StepResponses:
    """Keeps the monitor's Steps from before the stack took control."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._steps: deque[Step] = deque(maxlen=round(_LONGEST_TEST / robot.period))

    def add(self, step: Step, timings: list[Timing], noise: Array) -> StepFit | None:
        """A decisive fit, on the first Step after a test. ``noise`` is the velocities'."""
        if step.mode is Mode.DISARMED and step.command is not None:
            self._steps.append(step)
            return None
        has_passed = step.mode.in_control and len(self._steps) > history_length(self._robot.period)
        fit = self._fit(timings, noise) if has_passed else None
        self._steps.clear()
        return fit

    def _fit(self, timings: list[Timing], noise: Array) -> StepFit | None:
        period, states = self._robot.period, [each.measurement for each in self._steps]
        time = np.array([each.stamp for each in states])
        velocity = np.array([each.state.velocity for each in states])
        command = np.array([each.command for each in self._steps])
        dynamics, position = self._robot.dynamics, states[-1].state.position
        # A joint's neighbours may give way. Or friction holds them, and the tool has a load.
        free, levers = dynamics.free_inertia(position), self._robot.tool_jacobian(position)
        held = dynamics.mass_matrix(position).diagonal()
        held = held + usual_payload(self._robot) * np.square(levers).sum(axis=0)
        weights = np.array([acting_weights(each, period) for each in timings])
        costs, mobility = np.zeros((2, len(free), len(timings)))
        for j in range(len(free)):
            if strokes := _strokes(time, velocity[:, j], command[:, j], noise[j], period):
                signals = strokes, time, velocity[:, j], command[:, j]
                most = 1 / (_LIGHTEST * free[j])
                costs[j], mobility[j] = _fit_joint(*signals, weights, most, noise[j])
        lateness = np.array([each.seconds(period) for each in timings])
        cost = costs.sum(axis=0) / _CAUTION
        prior = np.array([timing_prior(each) for each in lateness])
        chances = prior * np.exp((cost.min() - cost) / 2)
        best = int(chances.argmax())
        variance = np.average((lateness - lateness[best]) ** 2, weights=chances)
        # With no evidence, it is as unsure as identification is at its start.
        deviation = UNKNOWN_TIMING * np.sqrt(variance / np.average(lateness**2, weights=prior))
        # A lag is much like more inertia and damping, and as little as half of it is found.
        deviation = float(np.hypot(deviation, timings[best].lag + period / 2))
        with np.errstate(divide="ignore"):
            inertia = np.maximum(1 / mobility[:, best] - held, 0.0)
        return StepFit(timings[best], deviation, inertia) if deviation < _DECISIVE else None


def _strokes(
    time: Array, velocity: Array, command: Array, noise: float, period: float
) -> list[range]:
    """The ticks on which a joint slides one way, around its largest steps up and down."""
    first, reach = history_length(period), max(round(_REACH / period), _LEAST_SAMPLES)
    is_regular = np.abs(np.diff(time, prepend=-np.inf) - period) < period / 2
    strokes = []
    for way in (1.0, -1.0):
        slides = (way * velocity > _SLIDING * noise) & is_regular
        step = first + int((-way * np.diff(command, prepend=0.0) * slides)[first:].argmax())
        edges = np.flatnonzero(~slides)
        start = edges[edges <= step].max(initial=max(step - reach, first) - 1) + 1
        stop = edges[edges >= step].min(initial=min(step + reach + 1, len(time)))
        if stop - start >= _LEAST_SAMPLES:
            strokes.append(range(start, stop))
    return strokes


def _fit_joint(
    strokes: list[range],
    time: Array,
    velocity: Array,
    command: Array,
    weights: Array,
    most: float,
    noise: float,
) -> tuple[Array, Array]:
    """For each timing's weights (C, H): minus twice the log likelihood, and the inverse inertia.

    The velocity follows the impulse, beside the joint's damping and each stroke's constant torque.
    """
    impulses, travels, trends = [], [], []
    for ticks in map(np.array, strokes):
        seconds = np.diff(time[ticks], append=time[ticks[-1]])[:, None]
        acting = command[ticks[:, None] - np.arange(weights.shape[1])] @ weights.T
        impulses.append(np.cumsum(acting * seconds, axis=0) - acting * seconds)
        travels.append(np.cumsum(velocity[ticks]) - velocity[ticks] / 2)
        trends.append(np.vander(time[ticks] - time[ticks[0]], 2))
    others = np.column_stack([np.concatenate(travels), block_diag(*trends)])
    signals = np.column_stack([velocity[np.concatenate(strokes)], np.vstack(impulses)])
    signals -= others @ np.linalg.lstsq(others, signals, rcond=None)[0]
    answer, impulse = signals[:, :1], signals[:, 1:]
    mobility = np.clip((answer * impulse).sum(0) / (np.square(impulse).sum(0) + 1e-30), 0.0, most)
    left = np.square(answer - mobility * impulse).sum(0)
    spare = max(len(answer) - others.shape[1] - 1, 1)
    return left / max(left.min() / spare, noise**2), mobility
