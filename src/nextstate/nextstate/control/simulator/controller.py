"""The layered inverse model on a floating base with contacts."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from nextstate.control.backoff import describe_idle
from nextstate.control.model import Model
from nextstate.control.network import StateHistory
from nextstate.control.simulator.backoff import FloatingBackoff
from nextstate.control.simulator.budget import CorrectionBudget, Headroom, ramp
from nextstate.control.simulator.inversion import Inversion
from nextstate.control.simulator.observer import FloatingObserver, unexplained_effort
from nextstate.core.arrays import Array, clip, is_finite
from nextstate.core.ticks import (
    Desired,
    Estimate,
    Layers,
    Measurement,
    Proposal,
    Restraint,
    Step,
    Timing,
)
from nextstate.estimation.base.ground_balances import GroundBalances
from nextstate.policy.learned.source_spec import own_source
from nextstate.robot.robot import Robot
from nextstate.sim.floating.identified import IdentifiedSimulator, tick_weights
from nextstate.sim.motor import history_length, lead

_HANDOVER_TIME = 0.1  # s
_MOST_LEAD = 2.0  # the gain on a step in the command; a full inversion of a lag may need ten
_LONG_LAG, _LAG_ALLOWANCE = (0.05, 0.1), 0.3  # s, from where a walker falls without a strong lead
_HEAVY_LOAD = (2.5, 3.5)  # weight over strength, as multiples; a slow correction no longer does
_WEAKEST_JOINT = 0.5  # of the others' gain; making up for more would throw a leg about
_REPORT_TIME = 1.0  # s over which a shadow correction's size is averaged
_UNITS = {"effort": "N m", "position": "rad", "velocity": "rad/s"}


class FloatingController:
    """Adds to the policy's action what brings the identified simulator nearest the desired state.

    While nothing has been identified or observed, that is exactly nothing.
    """

    _last: Measurement | None  # the tick before, if it was in control
    _handover: Array  # what a new model's correction still differs by from the old one's

    def __init__(self, robot: Robot, model: Model | None = None) -> None:
        self._robot = robot
        self._simulator = IdentifiedSimulator(robot)
        source = own_source(robot)
        gain = source.ordered(source.gain, robot) if source and source.gain else 1.0
        self._expected_lag = source.delay if source else 0.0  # s that the policy allows for itself
        self._inversion = Inversion(self._simulator, source_gain=gain)
        self._balances = GroundBalances(robot)
        self._observer = FloatingObserver(robot.period, robot.max_effort)
        self._untrained = Model.untrained(robot)
        self._incoming: Model | None = None
        self._asked = Layers()
        self._range = {
            "effort": (-robot.max_effort, robot.max_effort),
            "position": (robot.lower, robot.upper),
            "velocity": (-robot.max_velocity, robot.max_velocity),
        }[robot.spec.command.kind]
        self.model = model or self._untrained
        self._forget()

    def load_model(self, model: Model | None) -> None:
        """Swap a model in on the next tick, without a jump in the command."""
        self._incoming = model or self._untrained

    def on_step(self, step: Step) -> None:
        """Learn which command was applied."""
        self._sent.push(step.command)
        self._last = step.measurement if step.mode.in_control else None

    def on_estimate(self, estimate: Estimate) -> None:
        """Take over the online estimate, if it belongs to the present model."""
        if estimate.model_id == self.model.id:
            if abs(_ticks(estimate.timing) - _ticks(self._timing)) > 0.5:
                self._observer.reset()  # it has learned the old timing's errors
            self._believe(estimate.values, estimate.timing)

    def propose(self, desired: Desired) -> Proposal:
        """The command that takes the target to the desired next state."""
        measurement, self._asked = desired.measurement, desired.layers
        direct = desired.action if desired.direct is None else desired.direct
        if measurement.tick == 0:
            self._forget()
        if self._last is None or not desired.layers.any:
            self._rest()
            idle = Proposal(measurement, desired.reference, direct, restraint=self._restraint())
            return idle if desired.gains is None else replace(idle, gains=desired.gains)
        self._observe(self._last, measurement)
        correction, disturbance, familiarity = self._correction(desired)
        if self._incoming is not None:
            self._adopt(self._incoming)
            self._observer.reset()  # it holds the old model's errors
            new, disturbance, familiarity = self._correction(desired)
            self._handover = self._handover + correction - new
            correction = new
        command = self._command(desired, direct, correction + self._handover)
        self._handover = self._handover * math.exp(-self._robot.period / _HANDOVER_TIME)
        if desired.layers.shadow:
            change = float(np.mean((command - direct) ** 2))
            self._change += self._robot.period / _REPORT_TIME * (change - self._change)
            command = direct
        reference, restraint = desired.reference, self._restraint()
        action = desired.action if self._robot.takes_gains and not desired.layers.shadow else None
        known = familiarity, disturbance, restraint
        return Proposal(measurement, reference, command, *known, action=action)

    def status(self) -> dict[str, str]:
        """Readable values for diagnostics."""
        text = describe_idle(self._asked, not self.model.layers)
        if text is None and self._asked.shadow:
            unit = _UNITS[self._robot.spec.command.kind]
            text = f"shadow: would change the command by {math.sqrt(self._change):.3g} {unit}"
        return {"adaptation": text or self._backoff.describe()}

    def close(self) -> None:
        """Release the simulator."""
        self._simulator.close()

    def _forget(self) -> None:
        self._sent = self._simulator.new_history()
        self._last = None
        self._balances.forget()
        self._adopt(self._incoming or self.model)
        self._rest()

    def _rest(self) -> None:
        """Nothing is being corrected, so no filter has anything to remember."""
        if self._incoming is not None:
            self._adopt(self._incoming)
        self._observer.reset()
        self._budget = CorrectionBudget(self._robot)
        self._headroom = Headroom(self._robot)
        self._backoff = FloatingBackoff(self._robot)
        self._handover = np.zeros(len(self._robot.joints))
        self._change = 0.0

    def _adopt(self, model: Model) -> None:
        self.model, self._incoming = model, None
        self._believe(model.values, model.timing)
        self._window = StateHistory()
        self._learned: deque[Array] = deque(maxlen=history_length(self._robot.period))  # new first

    def _believe(self, values: Array, timing: Timing) -> None:
        if values.shape != self._untrained.values.shape or not is_finite(values):
            values = self._untrained.values
        self._values, self._timing, self._correctable = values, timing, values.copy()
        own = self._correctable[self._simulator.parameters.shared :]
        np.maximum(own, math.log(_WEAKEST_JOINT), out=own)

    def _uses(self, layer: str) -> bool:
        return layer in self.model.layers and getattr(self._asked, layer)

    def _restraint(self) -> Restraint:
        """The planner knows no model, so this is also how it learns not to predict."""
        restraint = self._backoff.restraint
        if not self.model.layers:
            return Restraint(0.0, 0.0)
        return restraint if "estimator" in self.model.layers else replace(restraint, bandwidth=0.0)

    def _observe(self, last: Measurement, now: Measurement) -> None:
        robot, sent, parameters = self._robot, self._sent.commands, self._simulator.parameters
        is_next = last.tick + 1 == now.tick and now.is_a_period_after(last, robot.period)
        if sent is None or not is_next or not self.model.layers:
            return
        balance = self._balances.over(last.state, now.state)
        acting = np.array([tick_weights(self._timing, robot.period).dot(sent), sent[0]])
        torque = clip(
            robot.servo.gain * acting - balance.restoring, -robot.max_effort, robot.max_effort
        )
        errors = balance.errors(
            parameters.motor_gain(self._values) * torque[0],
            parameters.balance_coefficients(self._values),
        )
        if not is_finite(errors):
            return
        self._backoff.judge_errors(errors, balance.errors(torque[1]), balance.needed)
        if not self._uses("observer"):
            self._observer.reset()
            return
        felt = unexplained_effort(robot, balance.actuation, errors)
        delay = round(_ticks(self._timing))
        if len(self._learned) > delay:
            felt = felt + self._learned[delay]
        self._observer.update(felt, delay + 1)

    def _correction(self, desired: Desired) -> tuple[Array, Array, float]:
        """What to add to the action, the torque that this allows for, and the familiarity."""
        disturbance, familiarity = self._observer.effort, 1.0
        if self.model.network is not None and self._uses("network"):
            self._window.push(desired.start)
            learned, familiarity = self.model.network_share(self._window.followed_by(desired.next))
            self._learned.appendleft(learned)
            disturbance = disturbance - learned
        else:
            self._learned.clear()
        self._simulator.use(self._correctable, Timing())
        if self._uses("physics") and self._values.any():
            correction = self._inverted(desired, disturbance) - desired.action
        else:
            correction = -disturbance / self._robot.servo.gain
        return correction if is_finite(correction) else 0 * desired.action, disturbance, familiarity

    def _inverted(self, desired: Desired, disturbance: Array) -> Array:
        """The command for the identified robot. Making up for weak motors alone is always safe."""
        command, servo = self._inversion.command(desired, disturbance, None), self._robot.servo
        if not (desired.layers.backoff and servo.is_identity):  # a servo that saturates catches up
            return command
        scaled = self._inversion.first_guess(desired, disturbance)
        step = command - scaled
        share = self._headroom.share(scaled, step)
        return scaled + share * step

    def _command(self, desired: Desired, direct: Array, correction: Array) -> Array:
        robot, action = self._robot, desired.action
        if not desired.layers.backoff:
            return action + correction + self._lead(action + correction, math.inf)
        torque = robot.servo.effort(action, desired.start)
        direct = self._allowance() * direct
        early = self._lead(action + correction, _MOST_LEAD)
        allowed = self._budget.allowed(correction, early, action, direct, torque)
        command = action + self._backoff.restraint.authority * allowed
        lowest, highest = self._range
        command = clip(command, np.minimum(lowest, action), np.maximum(highest, action))
        self._backoff.judge_commands(command, action, direct)
        return command

    def _allowance(self) -> float:
        """How many times direct's jitter the identified robot needs just to stay up."""
        if not self._uses("physics"):
            return 1.0
        allowance = 1 + _LAG_ALLOWANCE * ramp(self._timing.lag, *_LONG_LAG)
        gain, payload = math.exp(self._values[0]), float(self._values[2])
        if self._robot.servo.is_identity:  # with no servo to catch it, it needs the whole torque
            return allowance * max(self._simulator.pace**2 / gain, 1.0)
        load = (1 + payload / self._robot.scene.mass) / gain
        return allowance * (1 + ramp(load, *_HEAVY_LOAD))

    def _lead(self, command: Array, most: float) -> Array:
        """What to add so that lagging motors follow a command sooner."""
        lag, sent = max(self._timing.lag - self._expected_lag, 0.0), self._sent.commands
        if not (lag and self._asked.delay and self._uses("physics")) or sent is None:
            return np.zeros_like(command)
        return lead(command, sent, lag, self._robot.period, most) - command


def _ticks(timing: Timing) -> float:
    return timing.delay + timing.fraction
