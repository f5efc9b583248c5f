"""A simulated robot with a reality gap, which behaves as a ros2_control robot does."""

import math
from collections import deque

import numpy as np

from nextstate.arrays import Array
from nextstate.engines.effects import ThermalDrift
from nextstate.engines.engine import Engine, Parameters
from nextstate.engines.gap import Gap
from nextstate.ticks import State

_LONGEST_DELAY = 2.0  # s of commands kept


class Target:
    """Takes commands of the robot's kind and holds the last one. Brakes hold it until the first."""

    def __init__(self, engine: Engine, gap: Gap) -> None:
        self._engine = engine
        self._robot = engine.robot
        self._gap = gap
        self._drifts = any(isinstance(effect, ThermalDrift) for effect in gap.effects)
        self._active: list[bool] | None = None
        self.reset(0)

    def reset(self, seed: int, position: Array | None = None) -> None:
        """Start over at rest, at home unless a position is given. The seed draws the noise."""
        self._rng = np.random.default_rng([seed, 0x7A6])
        self._ticks = 0
        self._update_conditions()
        self.brake(self._robot.home if position is None else position)

    def brake(self, position: Array | None = None) -> None:
        """Stop dead and stay so until the next command."""
        position = self.true_state().position if position is None else position
        self._engine.set_state(State(position, np.zeros_like(position)))
        self._braked_at = State(position, np.zeros_like(position))
        # One entry for each physics step, newest last; empty while the brakes are on.
        self._in_flight: deque[Array] = deque(
            maxlen=round(_LONGEST_DELAY / self._engine.physics_step)
        )
        self._command: Array | None = None

    def true_state(self) -> State:
        """The state without sensor errors, for scoring and drawing."""
        return self._engine.read_state() if self._ticks and self._in_flight else self._braked_at

    def measure(self) -> State:
        """The state as the sensors report it."""
        state, now = self.true_state(), self._now
        noise = self._rng.standard_normal((2, len(state.position)))
        return State(
            state.position + now.position_offset + now.position_noise * noise[0],
            state.velocity + now.velocity_noise * noise[1],
        )

    def step(self, command: Array | None) -> None:
        """Advance one tick under a new command, or with None under the last."""
        if command is not None:
            if self._command is None:
                self._motor = command
            self._command = command
        if self._command is not None:
            self._engine.step(self._effort)
        self._ticks += 1
        self._update_conditions()

    def close(self) -> None:
        """Release the engine."""
        self._engine.close()

    def _effort(self, state: State) -> Array:
        """The joint torque over one physics step."""
        assert self._command is not None
        now, robot, step = self._now, self._robot, self._engine.physics_step
        self._in_flight.append(self._command)
        arrived = self._in_flight[max(len(self._in_flight) - 1 - round(now.delay / step), 0)]
        if now.lag > 0:
            share = -math.expm1(-step / now.lag)
            mean = arrived + (self._motor - arrived) * (share * now.lag / step)
            self._motor = self._motor + share * (arrived - self._motor)
        else:
            self._motor = mean = arrived
        asked = robot.servo.effort(mean, state)
        if robot.spec.command.adds_gravity and robot.spec.command.kind == "effort":
            asked = asked + robot.dynamics.gravity(state.position)
        effort = now.motor_gain * np.minimum(np.maximum(asked, -robot.max_effort), robot.max_effort)
        for law in now.outside_efforts:
            effort += law(state)
        return effort

    def _update_conditions(self) -> None:
        time = (self._ticks + 1e-6) * self._robot.period
        active = [effect.is_active(time) for effect in self._gap.effects]
        if active != self._active or self._drifts:
            self._now = self._gap.conditions(self._robot, time)
        if active != self._active:
            now = self._now
            self._engine.set_parameters(
                Parameters(tuple(now.loads), now.dry_friction, now.rotor_inertia, now.gravity)
            )
        self._active = active
