"""Stepping the simulator that a learned policy was trained in.

A policy that was trained with the robot's load and delay makes up for them itself. With that
simulator as its source, the inverse model corrects only what the policy has not met.
"""

from typing import cast

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, State
from nextstate.policy.learned.source_spec import SourceSpec, StoredBody
from nextstate.policy.learned_runner import LearnedRunner
from nextstate.policy.repertoire import OWN
from nextstate.policy.runners import PolicyRunner
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.sim.engine import Drive, Engine, make_engine


class Source:
    """``described`` is the robot file's own simulator, which serves where they do not differ."""

    def __init__(self, described: Engine, spec: SourceSpec | None = None) -> None:
        self._robot = robot = described.robot
        self._engine = self._described = described
        spec = spec or SourceSpec(joints=list(robot.joints))
        self._origin, self._delay = spec.origin, spec.delay
        self._gain = 1.0 if spec.gain is None else spec.ordered(spec.gain, robot)
        self._offset = 0.0 if spec.offset is None else spec.ordered(spec.offset, robot)
        self._viscous: Array | None = None
        simulated = spec.robot(robot)
        if simulated is not robot or spec.body != StoredBody():
            changes, self._engine = spec.changes(robot), make_engine(robot.source_engine, simulated)
            self._engine.set_parameters(changes)
            if not robot.has_free_base:  # only a floating base's engine takes it as a parameter
                self._viscous = changes.viscous_friction
        self.has_other_body = self._engine is not described or bool(spec.gain or spec.offset)

    def why_uncorrected(self, has_model: bool) -> str:
        """Empty if its policy may be corrected."""
        if self._origin == "robot":
            return "the policy has learned from the robot itself, and would be corrected twice"
        # An inverse model that starts from the description would undo what logs have shown.
        if self._origin == "fitted" and self.has_other_body and not has_model:
            return "a policy from a fitted simulator is corrected only with a trained model"
        return ""

    def seen(self, measured: State, predicted: State, ahead: float, lag: float = 0.0) -> State:
        """What the policy acts on. It expects to see its robot late, by its own delay.

        ``predicted`` lies ``ahead`` s after ``measured``. A ``lag`` that the prediction leaves
        out takes up that much of the delay.
        """
        if (delay := self._delay - lag) <= 0:
            return predicted
        return measured if ahead <= delay else _between(measured, predicted, 1 - delay / ahead)

    def step(self, state: State, action: Array, pace: float) -> State:
        """Where it is a tick after the action has reached its motors."""
        drag = None if self._viscous is None else self._drag
        self._engine.set_state(state)
        self._engine.drive(Drive(action, self._gain, self._offset, drag, pace=pace))
        return self._engine.read_state()

    def as_described(self, action: Array, start: State, end: State) -> Array:
        """The command under which a fixed base's description makes the same motion.

        That is what its inverse model adds to, as it knows the robot by how it differs from there.
        """
        robot, period, dynamics = self._robot, self._robot.period, self._robot.dynamics
        if robot.on_stop(start.position, end.position):  # the impact is not the motors' work
            return action
        gained = end.velocity - start.velocity
        # The means over the tick, since a stiff servo's torque hangs on them.
        position = (start.position + end.position) / 2 - period / 12 * gained
        velocity = (start.velocity + end.velocity) / 2
        if not robot.servo.is_identity:
            velocity = (end.position - start.position) / period
        effort = dynamics.inverse(position, velocity, gained / period)
        effort = effort + dynamics.dry_friction * np.tanh(velocity / SLIP_SPEED)
        return robot.servo.command(effort, State(position, velocity))

    def close(self) -> None:
        """Release the engine, if it is its own."""
        if self._engine is not self._described:
            self._engine.close()

    def _drag(self, state: State, motor: Array) -> Array:
        return -state.velocity * cast(Array, self._viscous)


class Sources:
    """Those of a planner's policies. Each is built once, and before its policy acts."""

    def __init__(self, described: Engine) -> None:
        self._described = described
        self._built: list[tuple[SourceSpec | None, Source]] = [(None, Source(described))]

    def of(self, spec: SourceSpec | None) -> Source:
        """With None, the robot file's simulator."""
        for known, source in self._built:
            if known is spec or known == spec:
                return source
        self._built.append((spec, Source(self._described, spec)))
        return self._built[-1][1]

    def acting(self, runner: PolicyRunner, stamp: float) -> Source:
        """That of whatever has the robot now. A hold and a further policy have the file's."""
        if not isinstance(runner, LearnedRunner) or runner.waypoint(stamp) is not None:
            return self.of(None)
        others = runner.acting_repertoire
        return self.of(None if others and others.selected != OWN else runner.policy.source)

    def close(self) -> None:
        """Release their engines."""
        for _, source in self._built:
            source.close()


def _between(first: State, second: State, share: float) -> State:
    position = first.position + share * (second.position - first.position)
    velocity = first.velocity + share * (second.velocity - first.velocity)
    if first.base is None or second.base is None:
        return State(position, velocity)
    start, end = first.base.row(), second.base.row()
    end[3:7] *= np.copysign(1.0, start[3:7] @ end[3:7])
    row = start + share * (end - start)
    row[3:7] /= np.linalg.norm(row[3:7])
    return State(position, velocity, Base.of(row))
