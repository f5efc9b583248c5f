"""The identified robot as a simulator, with the sensors and the leftovers of its logs."""

import numpy as np

from nextstate.control.model import Model
from nextstate.control.network import StateHistory
from nextstate.control.physics import Motion, PhysicsLayer
from nextstate.control.regressor.inertia import IdentifiedInertia
from nextstate.core.arrays import Array, clip
from nextstate.core.ticks import State
from nextstate.estimation.noise import Noise
from nextstate.robot.robot import Robot
from nextstate.sim.motor import CommandHistory, acting_weights


class IdentifiedPlant:
    """``leftovers``, shape (N, J), is the effort that the model missed on each held-out tick.

    They are played as a disturbance. Without them the model would be tried on itself.
    """

    def __init__(self, robot: Robot, model: Model, noise: Noise, leftovers: Array) -> None:
        self._robot, self._model, self._leftovers = robot, model, leftovers
        self._physics = physics = PhysicsLayer(robot)
        self._inertia = IdentifiedInertia(robot, physics)
        self._inertia.use(model.values)
        self._added_mass = self._inertia.shortfall(robot.home)
        self._weights, strength = physics.weights(model.values), self._inertia.strength
        dry, viscous = model.values[physics.dry_friction], model.values[physics.viscous_friction]
        self._friction = np.maximum(strength * robot.dynamics.dry_friction + dry, 0.0)
        self._damping = np.maximum(
            strength * robot.dynamics.damping + viscous + robot.servo.damping, 0.0
        )
        self._steps = np.array([noise.position_step, noise.velocity_step])
        self._deviations = noise.before_rounding()
        self.reset(0)

    def reset(self, seed: int) -> None:
        """Start over at rest."""
        self._rng = np.random.default_rng(seed)
        self._state = self._robot.at_rest(self._robot.start_pose(seed))
        self._sent, self._window, self._ticks = (
            CommandHistory(self._robot.period),
            StateHistory(),
            0,
        )
        self._holding = np.zeros(len(self._friction))

    def measure(self) -> State:
        """With the logs' noise and rounding."""
        readings = self._deviations * self._rng.standard_normal(self._deviations.shape)
        readings += self._state.position, self._state.velocity
        steps = np.maximum(self._steps, 1e-12)
        return State(*(np.round(readings / steps) * steps))

    def imu(self) -> None:
        """It has none."""

    def step(self, command: Array | None) -> None:
        """Advance one tick."""
        robot, state, period = self._robot, self._state, self._robot.period
        if command is not None:
            self._sent.push(command)
        if self._sent.commands is None:
            return
        # A servo is stiff and may have next to no inertia, so it takes an implicit step.
        ahead = 0.5 if robot.servo.is_identity else 1.0
        middle = State(state.position + period / 2 * state.velocity, state.velocity)
        acting = acting_weights(self._model.timing, period).dot(self._sent.commands)
        spare = robot.servo.feedback.effort(acting, middle) - self._resistance(middle)
        mass = self._inertia.mass_matrix(middle.position) + self._added_mass
        springs = self._damping + period / 2 * robot.servo.stiffness
        response = period * np.linalg.inv(mass + np.diag(ahead * period * springs))
        velocity = self._with_friction(state.velocity + response @ spare, response)
        travel = period * (state.velocity + ahead * (velocity - state.velocity))
        self._state = State(clip(state.position + travel, robot.lower, robot.upper), velocity)
        self._ticks += 1

    def close(self) -> None:
        """It holds nothing."""

    def _resistance(self, state: State) -> Array:
        """The effort that holds the present velocity, dry friction apart."""
        zero = 0 * state.velocity
        self._window.push(self._state)
        following = State(2 * state.position - self._state.position, state.velocity)
        learned = self._model.network_share(self._window.followed_by(following))[0]
        features = self._physics.features(Motion(state, zero), zero)
        # Back and forth, so that the disturbance never jumps.
        count = len(self._leftovers)
        leftover = self._leftovers[abs((self._ticks + count - 1) % (2 * count - 1) - count + 1)]
        return np.asarray(self._physics.weigh(features, self._weights) + learned + leftover)

    def _with_friction(self, free: Array, response: Array) -> Array:
        """Each joint rests, or slides against its full friction: projected Gauss-Seidel."""
        holding = self._holding
        for joint in [*range(len(free))] * 2:
            slip = free[joint] - response[joint].dot(holding)
            needed, most = holding[joint] + slip / response[joint, joint], self._friction[joint]
            holding[joint] = min(max(needed, -most), most)
        return np.asarray(free - response @ holding)
