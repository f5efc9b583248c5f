"""How well the robot, with any ordinary reality gap, explains a log under a hypothesis."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nextstate.core.arrays import Array, column_rms
from nextstate.robot.description.urdf_simulation import joint_range
from nextstate.robot.robot import Robot
from nextstate.sysid.audit.bodies import NORMAL_TERMS, BodyTerms
from nextstate.sysid.audit.hypothesis import Hypothesis
from nextstate.sysid.audit.regression import AuditRegression, Solution, solve
from nextstate.sysid.audit.samples import Samples

MISTAKE = 12.0  # nats by which a hypothesis has to explain more, for each mistake that it assumes
_IMPOSSIBLE = 5 * MISTAKE  # for a joint that is always where, or faster than, it cannot be
_FROM_HOME = 1.5  # nats for a joint that works far from its home
_PAST_STOP = 0.3  # rad or m; stops give, and calibrations differ
_FASTEST = 15.0  # rad/s, or four times the joint's limit if that is more
# Of a command's spread; beyond it, one error is as bad as another. A real servo is further from a
# spring than a motor is from its torque.
_UNEXPLAINED = {"effort": 0.65, "position": 0.35, "velocity": 0.35}
_DELAY = 0.04  # s, the prior deviation of delay and lag together
_WEAKER, _STRONGER, _UNLIKE = 0.6, 0.3, 0.7  # those of log gains, and of torque constants' logs
_CONSTANT = 0.02  # of the spread of the command that varies most
_SPRING = 0.3  # of a command's spread
_NARROW = 0.01
_SERVO_OFFSET = 0.02, 0.25  # rad or rad/s: the least and the most deviation of its prior


@dataclass(frozen=True, eq=False)
class Explanation:
    """Arrays have shape (J,), by joint."""

    hypothesis: Hypothesis
    solution: Solution
    error: Array  # in the unit of the logged commands
    spread: Array  # of what was to be explained, likewise
    impossible: Array  # the share of the time for which a joint is past its stops or too fast
    from_home: float  # nats; it decides between the mirror images of a symmetric arm
    samples: Samples
    mistakes: float

    def cost(self, worst: Array | float = np.inf) -> float:
        """The negative log posterior, in nats. Errors count up to ``worst``, by logged column."""
        is_servo = self.samples.kind != "effort"  # whose lead is its state's, under any command
        columns = self.hypothesis.states if is_servo else self.hypothesis.commands
        worst = np.broadcast_to(worst, self.error.shape)[list(columns)]
        misfit = self.samples.independent * np.log(np.minimum(self.error, worst)).sum()
        prior = self.solution.surprise + self.from_home + MISTAKE * self.mistakes
        return float(misfit + prior + _IMPOSSIBLE * self.impossible.sum())

    def gain_over(self, as_read: "Explanation") -> float:
        """In nats. Making a bad fit a little less bad is no evidence: in closed loop, a random
        torque looks partly like a command of the wrong sign."""
        worst = _UNEXPLAINED[self.samples.kind] * as_read.spread
        return as_read.cost(worst) - self.cost(worst)


class Explainer:
    """Fits one set of samples under any hypothesis."""

    def __init__(self, robot: Robot, samples: Samples, carrier: int | None = None) -> None:
        """``carrier`` is the body with any payload, by default the robot file's."""
        self._robot, self.samples = robot, samples
        self.knows_links = not robot.has_contacts  # contacts take an unknown share of the torque
        self._bodies = None
        if self.knows_links:
            self._bodies = BodyTerms(robot, robot.payload_body if carrier is None else carrier)
        by_name = {joint.get("name"): joint for joint in robot.description.joint_elements()}
        self._stops = np.array([joint_range(by_name[name]) for name in robot.joints]).T
        self._terms: dict[object, tuple[Array, Array, Array]] = {}
        self._known: dict[Hypothesis, Explanation] = {}

    def __call__(self, hypothesis: Hypothesis) -> Explanation:
        """The best fit."""
        if hypothesis not in self._known:
            self._known[hypothesis] = self._explain(hypothesis, self.problem(hypothesis))
        return self._known[hypothesis]

    def thoroughly(self, hypothesis: Hypothesis, other: Explanation) -> Explanation:
        """Refitted from its own solution and from another's, lest a lucky start decide."""
        rough, problem = self(hypothesis), self.problem(hypothesis)
        fits = [self._explain(hypothesis, problem, each.solution) for each in (rough, other)]
        self._known[hypothesis] = min([rough, *fits], key=Explanation.cost)
        return self._known[hypothesis]

    def with_any_bodies(self, hypothesis: Hypothesis) -> Explanation:
        """The best fit by links of any inertia, possible or not, and motors of any strength."""
        problem = self.problem(hypothesis)
        if self._bodies is None:
            return self(hypothesis)
        terms = self._bodies.any_terms(self._state(hypothesis), np.array(hypothesis.down))
        unbounded = np.full(terms.shape[2], -np.inf)
        problem = replace(
            problem, shared=terms, least_shared=unbounded, widths=np.ones_like, normal_shared=0
        )
        return self._explain(hypothesis, problem)

    def as_described(self, hypothesis: Hypothesis) -> Explanation:
        """The best fit with little room for a reality gap."""
        problem = self.problem(hypothesis)
        own = problem.own.copy()
        own[..., 0] *= _NARROW  # the rotors; friction is seldom described, and keeps its room
        narrowed = replace(problem, shared=_NARROW * problem.shared, own=own)
        return self._explain(hypothesis, narrowed)

    def gravity_torque(self, hypothesis: Hypothesis) -> Array:
        """Its RMS on each joint, as described."""
        return column_rms(self._links(hypothesis)[1])

    def problem(self, hypothesis: Hypothesis) -> AuditRegression:
        """A servo's target is its command's lead over the state, which is torque over stiffness."""
        robot, samples = self._robot, self.samples
        position, velocity, acceleration = self._state(hypothesis)
        columns = list(hypothesis.commands)
        scale = np.array(hypothesis.command_scales)[columns]
        target, is_servo = samples.command[:, columns] * scale, samples.kind != "effort"
        target = target - {"position": position, "velocity": velocity}.get(samples.kind, 0.0)
        spread = target.std(axis=0) + 1e-3 * column_rms(target) + 1e-9
        described, gravity, shared = self._links(hypothesis)
        described = described + robot.rotor_inertia * acceleration * (not robot.has_contacts)
        free_gains = is_servo or hypothesis.amperes
        if hypothesis.adds_gravity and free_gains:
            described = described - gravity
        elif hypothesis.adds_gravity:  # a weak motor is weak in that torque too
            target = target + gravity
        signs = np.sign(hypothesis.state_scales)
        heading = (samples.heading * signs)[:, list(hypothesis.states)]
        # Friction holds a resting joint against any torque within it.
        offset = 0.2 * spread + (1 - np.abs(heading).mean(axis=0)) * column_rms(target)
        own = [acceleration, velocity, heading]
        widths = [spread / (column_rms(each) + 1e-9) for each in own]
        own.append(np.ones_like(target))
        widths.append(np.clip(offset, *_SERVO_OFFSET) if is_servo else offset)
        least = np.full((len(spread), 4), -np.inf)
        if not is_servo:  # a servo's delay looks like inertia and friction, of either sign
            own.append(samples.command_rate[:, columns] * scale)
            widths.append(np.full(len(spread), _DELAY))
            own.append(position - position.mean(axis=0))  # a cable pulls like a spring
            spring = _NARROW * _SPRING if hypothesis.amperes else _SPRING  # or it hides the gain
            widths.append(spring * spread / (position.std(axis=0) + 1e-9))
            least = np.tile([0.0, 0.0, 0.0, -np.inf, -1.0, 0.0], (len(spread), 1))
            least[:, 0] = -robot.rotor_inertia / widths[0]
        own_terms = np.stack([each * width for each, width in zip(own, widths, strict=True)], 2)
        trailing = velocity if samples.kind == "position" else acceleration
        guess = _log_gains(target, described, own_terms) if free_gains else np.zeros(len(spread))

        def gain_prior(log_gain: Array) -> tuple[Array, Array]:
            if is_servo:  # the robot file's gains may be anything
                return guess, np.full(len(guess), 3.0)
            if hypothesis.amperes:
                return np.full(len(guess), log_gain.mean()), np.full(len(guess), _UNLIKE)
            return guess, np.where(log_gain > 0, _WEAKER, _STRONGER)

        def shared_widths(values: Array) -> Array:
            if self._bodies is None:
                return values
            return self._bodies.widths(values, hypothesis.adds_gravity, is_servo)

        return AuditRegression(
            target=target,
            described=described,
            shared=shared,
            own=own_terms,
            least_shared=self._bodies.least if self._bodies else np.zeros(0),
            least_own=least,
            widths=shared_widths,
            normal_shared=0 if robot.has_contacts else NORMAL_TERMS,
            normal_own=[3] if is_servo else [],
            log_gain=np.full(len(guess), np.median(guess)) if hypothesis.amperes else guess,
            gain_prior=gain_prior,
            spread=_beyond_delay(target, trailing) + 0.05 * spread if is_servo else spread,
            independent=samples.independent,
        )

    def _explain(
        self, hypothesis: Hypothesis, problem: AuditRegression, start: Solution | None = None
    ) -> Explanation:
        solution = solve(problem, start)
        unit = np.abs(hypothesis.command_scales)[list(hypothesis.commands)]
        error = solution.error
        if self.samples.kind != "effort":
            # Under a constant command the lead mirrors the state, which any spring would explain.
            varies = self.samples.command.std(axis=0)
            is_constant = (varies < _CONSTANT * varies.max())[list(hypothesis.commands)]
            error = np.where(is_constant, np.maximum(error, problem.spread), error)
        return Explanation(
            hypothesis,
            solution,
            error / unit,
            problem.spread / unit,
            self._impossible(hypothesis),
            self._from_home(hypothesis),
            self.samples,
            hypothesis.mistakes(self.samples),
        )

    def _state(self, hypothesis: Hypothesis) -> tuple[Array, Array, Array]:
        samples, columns = self.samples, list(hypothesis.states)
        position, velocity, acceleration = (
            (each * hypothesis.state_scales)[:, columns]
            for each in (samples.position, samples.velocity, samples.acceleration)
        )
        return position, velocity, acceleration

    def _links(self, hypothesis: Hypothesis) -> tuple[Array, Array, Array]:
        if self._bodies is None:
            zero = np.zeros_like(self.samples.position)
            return zero, zero, np.zeros((*zero.shape, 0))
        key = hypothesis.states, hypothesis.state_scales, hypothesis.down
        if key not in self._terms:
            self._terms[key] = self._bodies.terms(self._state(hypothesis), np.array(key[2]))
        return self._terms[key]

    def _from_home(self, hypothesis: Hypothesis) -> float:
        pose = (self.samples.position.mean(axis=0) * hypothesis.state_scales)[
            list(hypothesis.states)
        ]
        return float(_FROM_HOME * np.tanh(np.abs(pose - self._robot.home)).sum())

    def _impossible(self, hypothesis: Hypothesis) -> Array:
        """Stops that are a turn or more apart are often placeholders, so only speed counts."""
        robot, (lower, upper) = self._robot, self._stops
        position, velocity, _ = self._state(hypothesis)
        off_centre = position - (lower + upper) / 2
        turns = np.round(np.median(off_centre, axis=0) / math.tau) * robot.revolute
        beyond = np.abs(off_centre - math.tau * turns) > (upper - lower) / 2 + _PAST_STOP
        beyond &= (upper - lower < 0.99 * math.tau) | ~robot.revolute
        racing = np.abs(velocity) > np.maximum(4 * robot.max_velocity, _FASTEST)
        return np.asarray((beyond | (racing & np.isfinite(robot.lower))).mean(axis=0))


def _beyond_delay(lead: Array, slope: Array) -> Array:
    """The spread of a servo's lead without its trailing, which dwarfs what the links add."""
    delay = np.sum(lead * slope, axis=0) / (np.sum(slope**2, axis=0) + 1e-18)
    return np.asarray(np.std(lead - delay * slope, axis=0))


def _log_gains(target: Array, described: Array, own: Array) -> Array:
    """A first guess from each joint alone, which is small where the links seem to play no part."""
    most = column_rms(target) / (column_rms(described) + 1e-9) + 1e-12
    terms = np.concatenate([10 * (most * described)[..., None], own], axis=2).transpose(1, 0, 2)
    ridge = (
        0.01 * len(target) * (target.var(axis=0) + 1e-18)[:, None, None] * np.eye(terms.shape[2])
    )
    across = terms.transpose(0, 2, 1)
    shares = 10 * np.linalg.solve(across @ terms + ridge, across @ target.T[..., None])[:, 0, 0]
    return np.asarray(np.log(most * np.clip(shares, 0.03, 3.0)))
