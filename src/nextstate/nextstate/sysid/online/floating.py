"""Online identification of a floating robot: a fit on the last moments, whenever they surprise."""

from collections import deque
from itertools import islice

import numpy as np

from nextstate.arrays import Array
from nextstate.control.model import Model
from nextstate.engines.identified import IdentifiedSimulator
from nextstate.robot.robot import Robot
from nextstate.sysid.online.floating_fit import Belief, FloatingFit, Transition, Work
from nextstate.ticks import ESTIMATE_EVERY, Estimate, Step

_WINDOW = 48  # ticks
_CHECK_EVERY = 4  # ticks
_SURPRISE = 2.0  # times the error that the present estimate is known to leave
_LEAST_ERROR = 0.005  # rad/s
_BETTER = 0.7  # of the error, on ticks that came after the fit's
_LEAST_TRAVEL = 0.05  # rad within the window; with less, the robot stands still
_ITERATIONS = 4
_LOAD = 0.3  # the share of each tick that a fit may take on an ordinary processor
_PYBULLET_SLOWNESS = 8.0  # the time of its step, with the reloads that a fit causes, over MuJoCo's


class FloatingIdentifier:
    """Learns only while the stack is in control and the robot moves.

    A fit is spread over many ticks by a count of simulated steps, not by the clock, so that a run
    repeats exactly. Its result is taken only if it also predicts the ticks that came meanwhile.
    """

    def __init__(self, robot: Robot, model: Model | None = None) -> None:
        self._robot = robot
        self._simulator = IdentifiedSimulator(robot)
        self.names = self._simulator.parameters.names
        step_time = 60e-6 + 2e-6 * robot.scene.substeps * robot.scene.model.nv  # s
        if robot.source_engine == "pybullet":
            step_time *= _PYBULLET_SLOWNESS
        self._steps_per_tick = max(round(_LOAD * robot.period / step_time), 2)
        self._forget_history()
        self.load_model(model)

    def load_model(self, model: Model | None) -> None:
        """Start over from a model's estimate."""
        self.model = model = model or Model.untrained(self._robot)
        self._belief = Belief(model.values, model.timing, np.sqrt(np.diag(model.covariance)))
        self._known_error = _size(model.noise) if model.id else 0.0
        self._work: Work | None = None
        self._errors: deque[float] = deque(maxlen=_WINDOW // _CHECK_EVERY)

    def on_step(self, step: Step) -> Estimate | None:
        """Take one Step, and answer every ``ESTIMATE_EVERY``-th with the estimate."""
        tick = step.measurement.tick
        if tick == 0:
            self._forget_history()
            self.load_model(self.model)
        self._record(step)
        if not self._recent:
            self._work = None
            self._errors.clear()
        elif self._work is not None:
            if len(list(islice(self._work, self._steps_per_tick))) < self._steps_per_tick:
                self._work = None
        elif tick % _CHECK_EVERY == 0 and self._is_surprised():
            self._work = self._refit()
        return self.estimate(tick) if tick % ESTIMATE_EVERY == ESTIMATE_EVERY - 1 else None

    def estimate(self, tick: int) -> Estimate:
        """The present estimate."""
        belief = self._belief
        return Estimate(tick, self.model.id, belief.values, belief.deviations, belief.timing)

    def close(self) -> None:
        """Release the simulator."""
        self._simulator.close()

    def _forget_history(self) -> None:
        self._sent = self._simulator.new_history()
        self._last: Step | None = None
        self._recent: deque[Transition] = deque(maxlen=_WINDOW)

    def _record(self, step: Step) -> None:
        last, self._last, now = self._last, step, step.measurement
        unbroken = last and last.measurement.tick + 1 == now.tick and last.mode.in_control
        if last and unbroken and now.state.base and self._sent.commands is not None:
            before = last.measurement
            if now.is_a_period_after(before, self._robot.period):
                follows = bool(self._recent) and self._recent[-1].after is before.state
                self._recent.append(
                    Transition(before.state, self._sent.commands, now.state, follows)
                )
        else:
            self._recent.clear()
        self._sent.push(step.command)

    def _is_surprised(self) -> bool:
        simulator, belief, newest = self._simulator, self._belief, self._recent[-1]
        simulator.use(belief.values, belief.timing)
        predicted = simulator.step(newest.state, newest.commands[belief.timing.delay :])
        self._errors.append(_size(newest.after.velocity - predicted.velocity))
        if len(self._errors) != self._errors.maxlen:
            return False
        expected = max(_SURPRISE * self._known_error, _LEAST_ERROR)
        # Nearly the whole window must be past the change, or the fit would mix two robots.
        if sorted(self._errors)[len(self._errors) // 6] <= expected:
            return False
        travel = np.ptp([each.state.position for each in self._recent], axis=0)
        return bool(travel.max() > _LEAST_TRAVEL)

    def _refit(self) -> Work:
        fit = FloatingFit(self._simulator, list(self._recent), self._belief)
        errors = yield from fit.run(_ITERATIONS)
        check = FloatingFit(self._simulator, list(self._recent), self._belief)
        sizes = []
        for belief in (self._belief, fit.belief):
            left = yield from check.errors(belief)
            sizes.append(_size(typical_error(left[:, self._robot.scene.dofs])))
        if sizes[1] < _BETTER * sizes[0]:
            self._belief, self._known_error = fit.belief, 0.0  # and look whether more is left
        else:
            self._known_error = sizes[0]
        self._errors.clear()
        return errors


def typical_error(errors: Array) -> Array:
    """For each column, the size that the landing of a foot does not decide."""
    return np.asarray(np.quantile(np.abs(errors), 0.7, axis=0) + 1e-9)


def _size(errors: Array) -> float:
    return float(np.sqrt(errors @ errors / len(errors)))
