"""Online identification of a floating robot: a regression on the last few seconds."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nextstate.control.model import Model
from nextstate.core.arrays import Array, is_finite
from nextstate.core.ticks import ESTIMATE_EVERY, Estimate, Measurement, Step
from nextstate.estimation.base.ground_balances import GroundBalances
from nextstate.robot.robot import Robot
from nextstate.sim.floating.balance import Balance
from nextstate.sim.floating.body_parameters import BodyParameters
from nextstate.sim.motor import CommandHistory
from nextstate.sysid.online.floating_regression import BalanceRegression, FloatingEstimate

_WINDOW = 150  # ticks
_LEAST, _LEAST_AGAINST_MODEL = 6, 25  # ticks for a fit
_PASSES = 2  # of a fit, one on each of the ticks before an estimate is due
_SETTLED_EVERY = 3  # estimates from one fit to the next, while fits change nothing
_LEAST_TRAVEL = 0.05  # rad within the window; with less, friction and noise are all there is


class _Tick(NamedTuple):
    balance: Balance
    commands: Array  # shape (H, J), newest first
    position: Array


class FloatingIdentifier:
    """Learns only while the stack is in control and the robot moves.

    A walker under a long delay falls within a second or two, so the first estimate is already a
    fit. Fits are scheduled by ticks and not by the clock, so that a run repeats exactly.
    """

    def __init__(self, robot: Robot, model: Model | None = None) -> None:
        self._robot, self._balances = robot, GroundBalances(robot)
        self.names = BodyParameters(robot).names
        self._forget_history()
        self.load_model(model)

    def load_model(self, model: Model | None) -> None:
        """Start over from a model's estimate."""
        self.model = model = model or Model.untrained(self._robot)
        self._belief = FloatingEstimate(
            model.values, model.timing, np.sqrt(np.diag(model.covariance))
        )
        self._fit: Iterator[None] = iter(())
        self._rest = 0  # estimates until the next fit

    def on_step(self, step: Step) -> Estimate | None:
        """Take one Step, and answer every ``ESTIMATE_EVERY``-th with the estimate."""
        tick = step.measurement.tick
        if tick == 0:
            self._forget_history()
            self.load_model(self.model)
        self._record(step)
        if tick % ESTIMATE_EVERY == ESTIMATE_EVERY - _PASSES:
            self._fit = self._refit()
        next(self._fit, None)
        return self.estimate(tick) if tick % ESTIMATE_EVERY == ESTIMATE_EVERY - 1 else None

    def estimate(self, tick: int) -> Estimate:
        """The present estimate."""
        belief, values = self._belief, self._belief.values
        if "physics" not in self.model.layers:  # the planner must not change the policy's pace
            values = np.where(np.array(self.names) == "log_gravity", 0.0, values)
        return Estimate(tick, self.model.id, values, belief.deviations, belief.timing)

    def close(self) -> None:
        """It holds nothing."""

    def _forget_history(self) -> None:
        self._balances.forget()
        self._sent = CommandHistory(self._robot.period)
        self._last: Measurement | None = None  # the tick before, if it was in control
        self._recent: deque[_Tick] = deque(maxlen=_WINDOW)

    def _record(self, step: Step) -> None:
        last, now, sent = self._last, step.measurement, self._sent.commands
        if last is None or last.tick + 1 != now.tick or now.state.base is None or sent is None:
            self._recent.clear()
        elif now.is_a_period_after(last, self._robot.period):
            balance = self._balances.over(last.state, now.state)
            if is_finite(balance.needed):
                self._recent.append(_Tick(balance, sent, now.state.position))
        self._last = now if step.mode.in_control and now.state.base else None
        self._sent.push(step.command)

    def _refit(self) -> Iterator[None]:
        self._rest -= 1
        least = _LEAST_AGAINST_MODEL if self.model.id else _LEAST
        if self._rest > 0 or len(self._recent) < least:
            return
        balances, commands, positions = zip(*self._recent, strict=True)
        if np.ptp(positions, axis=0).max() < _LEAST_TRAVEL:
            return
        regression = BalanceRegression(self._robot, Balance.stack(balances), np.array(commands))
        belief = old = self._belief
        for index in range(_PASSES):
            if index:
                yield
            belief = regression.improved(belief, old)
            if belief.values is old.values and belief.timing == old.timing:
                self._rest = _SETTLED_EVERY if len(balances) > _WINDOW // 3 else 0
                return
        self._belief = belief
