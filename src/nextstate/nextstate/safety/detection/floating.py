"""Change detection on a floating robot: its last second of walking, against the half minute before.

Footfalls make single errors large, so their size says little. A change is an error that one
physical cause, of a size that matters, explains nearly all of.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextstate.control.model import Model
from nextstate.core.arrays import Array
from nextstate.core.ticks import Estimate, Measurement, Mode
from nextstate.robot.robot import Robot
from nextstate.safety.alarm import Alarm
from nextstate.safety.detection.encoder_jumps import EncoderJumps
from nextstate.safety.detection.leg_regression import Hypothesis, LegRegression, squared_error
from nextstate.safety.detection.limbs import find_limbs
from nextstate.sim.floating.body_parameters import BodyParameters
from nextstate.sim.motor import CommandHistory

_BLOCK = 0.1  # s between tests
_SHORTEST, _LONGEST = 3, 10  # blocks for which a change may have lasted
_MEMORY = 30.0  # s of walking in the reference
_ENOUGH, _ENOUGH_FOR_LEGS = 1.0, 3.0  # s in it, for a test against it, and for one of itself
_WARM_UP = 0.2  # s in which the commands from before control began still act
_MOVING = 0.2  # rad/s on a leg's fastest joint; the friction of one that stands can be anything
# The least changes that matter, as shares of the motors' strength, and of 20 ms.
_LEAST = {"limb": 0.3, "motor": 0.35, "load": 0.13, "delay": 0.6}
_EXPLAINED = 0.75  # of the squared error
_SIGNIFICANT = 6.0  # times the reference's squared error
_SURE = 3.0  # standard deviations by which a weak leg has to differ from the others
_FEEBLE = 0.1  # the least strength that is divided by
_FREEDOM = 0.25  # share of the error that is left, which each further parameter has to save


@dataclass(frozen=True)
class MotorAlarm(Alarm):
    """Some motors have changed their strength. ``joint`` is the one that works hardest."""

    limb: str = ""
    joints: tuple[str, ...] = ()
    strength: float = 1.0  # as a share of what it was


class _Block(NamedTuple):
    start: float  # s
    gram: Array


class _Finding(NamedTuple):
    hypothesis: Hypothesis
    size: float
    level: float  # above 1 is a change
    blocks: int  # for which it has lasted


class FloatingDetector:
    """Names a weak leg or motor, a load, added delay or a slipped encoder.

    Call ``observe``, then ``sent``. It never asks for the fallback, which on a walker is a fall. A
    limping robot is better off with its policy, until a person lays it down.
    """

    def __init__(self, robot: Robot, model: Model | None = None) -> None:
        self._robot, self._limbs = robot, find_limbs(robot)
        self._legs = [list(limb.joints) for limb in self._limbs if limb.sole is not None]
        self._walking = [j for leg in self._legs for j in leg] or list(range(len(robot.joints)))
        self._regression = LegRegression(robot, self._limbs)
        self._length = max(round(_BLOCK / robot.period), 1)  # ticks
        self._trained = np.ones(len(robot.joints))
        if model:
            self._trained = BodyParameters(robot).motor_gain(model.values)
        self.forget()

    @property
    def mode(self) -> Mode:
        """The mode that the detector asks for."""
        return Mode.CAUTION if self.change else Mode.RUNNING

    def describe(self) -> str:
        """Its state, for diagnostics."""
        if self._latest:
            return f"the robot has changed: {self._latest.message}"
        if self._seconds < _ENOUGH:
            return "waiting for the robot to walk"
        return f"watching, on {self._seconds:.0f} s of walking; it never stops a walker"

    def may_give_up(self, stamp: float) -> bool:
        """Whether it could ask for the fallback."""
        return False

    def on_estimate(self, estimate: Estimate) -> None:
        """It has a fit of its own."""

    def forget(self) -> None:
        """Go back to the model as it was trained."""
        self._expected = self._trained.copy()  # the motors' gains, with the changes reported
        self._latest: Alarm | None = None
        self._jumps = EncoderJumps(self._robot)
        self._regression.restart()
        self._start_reference()
        self.restart()

    def restart(self) -> None:
        """Start watching afresh, with what has been learned."""
        self._sent, self._driven = CommandHistory(self._robot.period), 0.0
        self._previous: Measurement | None = None
        self._rows: list[Array] = []
        self._recent: deque[_Block] = deque()  # newest first
        self._suspect: tuple[str, tuple[int, ...]] | None = None
        self.level = 0.0  # of the likeliest change; above 1 is an alarm
        self.change: Alarm | None = None

    def sent(self, command: Array | None) -> None:
        """Record the command that answered the latest measurement."""
        self._sent.push(command)
        self._driven = 0.0 if command is None else self._driven + self._robot.period

    def observe(self, measurement: Measurement) -> Alarm | None:
        """Judge the tick that ends here. A change raises one alarm."""
        stamp = measurement.stamp
        if self.change and stamp - self.change.stamp > self._robot.spec.safety.caution_time:
            self.change = None
        if jump := self._jump(measurement):
            return jump
        if (block := self._next_block(measurement)) is None:
            return None
        self._recent.appendleft(block)
        if len(self._recent) > _LONGEST:
            self._learn(self._recent.pop().gram)
        if self._seconds < _ENOUGH or len(self._recent) < _SHORTEST:
            return None
        values, noise = self._regression.fit(self._reference, self._seconds / self._robot.period)
        alarm = self._sudden_change(stamp, values, noise) or self._uneven_legs(stamp, values, noise)
        if alarm:
            self.change = self._latest = alarm
        return alarm

    def _jump(self, now: Measurement) -> Alarm | None:
        before = self._previous
        if not (before and self._driven and now.is_a_period_after(before, self._robot.period)):
            return None
        if alarm := self._jumps.observe(before, now):
            self.change = self._latest = alarm
            self._previous = now
            self._begin_anew()
        return alarm

    def _next_block(self, now: Measurement) -> _Block | None:
        before, self._previous = self._previous, now
        commands, period = self._sent.commands, self._robot.period
        if before is None or commands is None or self._driven < _WARM_UP:
            return None
        if not (before.state.base and now.state.base and now.is_a_period_after(before, period)):
            return None
        if (rows := self._regression.rows(before.state, now.state, commands)) is None:
            return None
        if not self._rows:
            self._first = before
        self._rows.append(rows)
        if len(self._rows) < self._length:
            return None
        stacked, self._rows = np.vstack(self._rows), []
        travel = np.abs(now.state.position - self._first.state.position)[self._walking].max()
        if travel < _MOVING * self._length * period:
            return None
        return _Block(self._first.stamp, stacked.T.dot(stacked))

    def _start_reference(self) -> None:
        self._reference = np.zeros((self._regression.size, self._regression.size))
        self._seconds = 0.0

    def _learn(self, gram: Array) -> None:
        seconds = self._length * self._robot.period
        kept = math.exp(-seconds / _MEMORY)
        self._reference = kept * self._reference + gram
        self._seconds = kept * self._seconds + seconds

    def _sudden_change(self, stamp: float, values: Array, noise: float) -> Alarm | None:
        """Two tests in a row have to agree, which a stumble seldom lasts for."""
        grams = np.cumsum([block.gram for block in self._recent], axis=0)
        found = _likeliest(self._regression.hypotheses(values), grams, values, noise * self._length)
        self.level, hypothesis = found.level, found.hypothesis
        suspect = (hypothesis.kind, hypothesis.joints) if found.level > 1 else None
        is_confirmed, self._suspect = suspect and suspect == self._suspect, suspect
        if not is_confirmed:
            return None
        began = self._recent[found.blocks - 1].start
        if hypothesis.joints:
            workloads = self._regression.workloads(grams[found.blocks - 1])
            alarm: Alarm = self._motor_alarm(
                stamp, began, list(hypothesis.joints), max(1 + found.size, 0.0), workloads
            )
        else:
            alarm = Alarm("change", stamp, _whole_robot(hypothesis, found.size), None, began)
        self._begin_anew()
        return alarm

    def _begin_anew(self) -> None:
        """The robot as it is now becomes the reference."""
        self._start_reference()
        self._recent.clear()
        self._suspect, self.level = None, 0.0

    def _uneven_legs(self, stamp: float, values: Array, noise: float) -> Alarm | None:
        """A leg that was weak from the start, or has faded, is no change against the reference."""
        if self._seconds < _ENOUGH_FOR_LEGS or len(self._legs) < 2:
            return None
        workloads = self._regression.workloads(self._reference) + 1e-12
        means = np.zeros((len(self._legs), len(workloads)))  # from the gains to each leg's strength
        for mean, leg in zip(means, self._legs, strict=True):
            mean[leg] = workloads[leg] / workloads[leg].sum() / self._expected[leg]
        legs = means.dot(self._regression.motor_gains(values))
        weakest = int(np.argmin(legs))
        others = float(np.median(np.delete(legs, weakest)))
        if others <= 0 or (strength := max(legs[weakest] / others, 0.0)) > 1 - _LEAST["limb"]:
            return None
        contrast = np.delete(means, weakest, axis=0).mean(0) - means[weakest]
        deviation = self._regression.deviation(self._reference, noise, contrast)
        if others - legs[weakest] < _SURE * deviation:
            return None
        return self._motor_alarm(stamp, None, self._legs[weakest], float(strength), workloads)

    def _motor_alarm(
        self, stamp: float, began: float | None, joints: list[int], strength: float, work: Array
    ) -> MotorAlarm:
        """It also takes the new strength as known."""
        self._expected[joints] *= max(strength, _FEEBLE)
        limb = next(limb for limb in self._limbs if joints[0] in limb.joints)
        names = tuple(self._robot.joints[joint] for joint in joints)
        hardest = names[int(work[joints].argmax())]
        how = "weak" if strength < 1 else "stronger"
        if len(names) == 1:
            what = f"a {how} motor in the {limb.name}: {hardest} gives"
        else:
            what = f"the {limb.name} is {how}: {names[0]} to {names[-1]} give"
        than = "what the other legs do" if began is None else "the earlier torque"
        message = f"{what} {100 * strength:.0f} % of {than}"
        return MotorAlarm("change", stamp, message, hardest, began, limb.name, names, strength)


def _likeliest(hypotheses: list[Hypothesis], grams: Array, values: Array, noise: float) -> _Finding:
    """The generalised likelihood ratio, over what changed and when.

    ``grams[n]`` is that of the last ``n + 1`` blocks, and ``noise`` one block's usual error.
    """
    errors, normal = squared_error(grams, values), grams[:, :-1, :-1]
    pulls = grams[:, :-1, -1] - normal.dot(values)
    firsts = np.column_stack([each.directions[:, 0] for each in hypotheses])
    powers = ((normal @ firsts) * firsts).sum(1) + 1e-12
    best_fits = pulls.dot(firsts) / powers
    # No motor loses more than all its strength. A knock on an idle joint would ask for that.
    sizes = np.maximum(best_fits, [-1.0 if each.joints else -np.inf for each in hypotheses])
    explained = sizes * (2 * best_fits - sizes) * powers  # shape (blocks, hypotheses)
    for index, each in enumerate(hypotheses):
        if (count := each.directions.shape[1]) > 1:
            pull, power = pulls.dot(each.directions), each.directions.T @ normal @ each.directions
            power += (1e-6 * power + 1e-12) * np.eye(count)
            explained[:, index] = (pull * np.linalg.solve(power, pull[..., None])[..., 0]).sum(1)
    further = np.array([each.directions.shape[1] - 1 for each in hypotheses])
    scores = explained - _FREEDOM * further * (errors[:, None] - explained)
    last, index = divmod(int(scores.argmax()), len(hypotheses))
    best, size, saved = hypotheses[index], float(sizes[last, index]), explained[last, index]
    # Twice the strength is as large a change as half of it.
    extent = abs(size) if best.kind == "delay" else abs(size) / max(1 + size, 1.0)
    level = min(
        extent / _LEAST[best.kind],
        saved / (_EXPLAINED * errors[last] + 1e-12),
        saved / (_SIGNIFICANT * noise * (last + 1)),
        (last + 1.5) / _SHORTEST,
    )
    return _Finding(best, size, float(level), last + 1)


def _whole_robot(hypothesis: Hypothesis, size: float) -> str:
    if hypothesis.kind == "delay":
        return f"a change in the motors' delay: commands act {'later' if size > 0 else 'sooner'}"
    more = 100 * (1 / max(1 + size, _FEEBLE) - 1)
    return f"a change in the load, or in all motors: the legs need {more:+.0f} % of torque"
