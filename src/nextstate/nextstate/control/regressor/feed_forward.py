"""The effort that the model expects a desired motion to take: layers 1 and 2."""

import numpy as np

from nextstate.control.model import Model
from nextstate.control.network import StateHistory
from nextstate.control.physics import Motion, PhysicsLayer
from nextstate.core.arrays import Array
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
            width = SLIP_SPEED + blur
        else:
            acceleration = motion.acceleration
            if self._robot.servo.is_identity:  # that motion holds the tracker's feedback too
                acceleration = (goal.velocity - (self._last_goal or goal).velocity) / period
            speed = goal.velocity + period / 2 * acceleration
            now = goal
            following = State(goal.position + period * speed, goal.velocity + period * acceleration)
            width = SLIP_SPEED / 5 + reversal * np.abs(acceleration)
        self._last_goal, self.acceleration = goal, acceleration
        self.direction: Array = np.tanh(speed / width)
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
