"""The effort that the model expects a desired motion to take: layers 1 and 2."""

import math

import numpy as np

from nextstate.control.model import Model
from nextstate.control.network import StateHistory
from nextstate.control.physics import Motion, PhysicsLayer
from nextstate.core.arrays import Array
from nextstate.core.kernels import Vector, kernel
from nextstate.core.ticks import Desired, State
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot

_LOOK_AHEAD = 0.01  # s; one tick from rest, a desired velocity is lost in the noise


class FeedForward:
    """Where the task says how the joints should move, friction and the network follow that.

    The reference has no noise, and what is fed from it closes no loop.
    """

    def __init__(self, robot: Robot, physics: PhysicsLayer) -> None:
        self._robot, self._physics = robot, physics
        self._window = StateHistory()
        self._last_goal: State | None = None

    def prepare(self, desired: Desired, motion: Motion, reversal: float, blur: Array) -> None:
        """Friction changes sign over ``reversal`` s. ``blur`` is the noise in a velocity."""
        period, goal = self._robot.period, desired.goal
        if goal is None:
            now, following, acceleration = desired.start, desired.next, motion.acceleration
            speed = motion.state.velocity + _LOOK_AHEAD * acceleration
            self.direction: Array = np.tanh(speed / (SLIP_SPEED + blur))
        else:
            acceleration = motion.acceleration
            if self._robot.servo.is_identity:  # that motion holds the tracker's feedback too
                acceleration = (goal.velocity - (self._last_goal or goal).velocity) / period
            rows = _along_reference(goal.position, goal.velocity, acceleration, reversal, period)
            now, following, self.direction = goal, State(rows[0], rows[1]), rows[2]
        self._last_goal, self.acceleration = goal, acceleration
        self.features = self._physics.features(motion, self.direction)
        self._window.push(now)
        self.window = self._window.followed_by(following)

    def effort(self, model: Model, weights: Array, with_network: bool) -> tuple[Array, float]:
        """The effort, and how familiar the state is."""
        learned, familiarity = model.network_share(self.window)
        self._weights, self._learned = weights, learned if with_network else 0.0
        return self._physics.weigh(self.features, weights) + self._learned, familiarity

    def resting_effort(self, position: Array) -> Array:
        """That of holding a pose, by the last call's model. It has none of the sensors' noise."""
        resting = self._physics.features_at_rest(position)
        return self._physics.weigh(resting, self._weights) + self._learned


@kernel
def _along_reference(
    position: Vector, velocity: Vector, acceleration: Vector, reversal: float, period: float
) -> Array:
    """Rows of the position and velocity after a tick, and friction's direction during it."""
    rows = np.empty((3, len(position)))
    for j in range(len(position)):
        speed = velocity[j] + period / 2 * acceleration[j]
        rows[0, j], rows[1, j] = (
            position[j] + period * speed,
            velocity[j] + period * acceleration[j],
        )
        rows[2, j] = math.tanh(speed / (SLIP_SPEED / 5 + reversal * abs(acceleration[j])))
    return rows
