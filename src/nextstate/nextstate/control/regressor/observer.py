"""A torque robot's disturbance observer: the effort that the model still lacks."""

import math

import numpy as np

from nextstate.control.prior import missing_rotor
from nextstate.core.arrays import Array
from nextstate.core.kernels import Matrix, OwnMatrix, OwnVector, Vector, kernel
from nextstate.core.ticks import Estimate
from nextstate.estimation.kalman import BANDWIDTH
from nextstate.estimation.noise import Noise
from nextstate.robot.dynamics import SLIP_SPEED
from nextstate.robot.robot import Robot

_UNTRAINED_TIMING = 0.012  # s; play and stiction can make a first estimate sure of a wrong one
# The loop may lose this much phase (rad) at its crossover to delay that is not predicted, which
# leaves about 35 degrees of margin. An error in gain acts like this share of the known delay.
_PHASE_BUDGET, _GAIN_ERROR = 1.0, 0.35
_SLOWEST = 3.0  # rad/s
_FASTEST = 0.8  # rad in a tick. Nor may it outrun the filter whose errors it adds up
_STAKE_MEMORY = 1.0  # s
_NOISE_STAKE = 8.0  # times the noise that the policy follows; the observer's own noise stays below


class ObserverGain:
    """Each joint's bandwidth, as high as the timing makes stable and the noise makes useful."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        # An integrator sets a joint swinging that is far heavier than described. Until the model
        # explains the motion well enough to time it, the observer must be slow enough for that.
        heaviness = 1 + 2 * missing_rotor(robot) / robot.inertia
        self._heavy = robot.spec.policy.bandwidth / 2 / heaviness
        self._at_stake = np.zeros(len(robot.joints))  # rad^2 of error that the observer prevents

    def use(self, estimate: Estimate, confidence: float) -> None:
        """Take the timing. The observer's bandwidth adds to the policy's crossover."""
        spec, period, is_trained = self._robot.spec, self._robot.period, bool(estimate.model_id)
        unpredicted = max(estimate.timing_deviation, 0.0 if is_trained else _UNTRAINED_TIMING)
        unpredicted += _GAIN_ERROR * (estimate.timing.seconds(period) + period)
        room = _PHASE_BUDGET / unpredicted - 2 * spec.policy.bandwidth
        fastest = min(spec.adaptation.observer_bandwidth, BANDWIDTH, _FASTEST / period)
        self._stable = min(max(room, _SLOWEST), fastest)  # rad/s
        self._earned = 1.0 if is_trained else confidence**3

    def change(
        self, missed: Array, prevented: Array, mass: Array, noise: Noise, share: float
    ) -> Array:
        """In the effort to add, for a velocity that the model has ``missed``.

        ``prevented`` is the error in rad that the observer now keeps the policy from having.
        """
        robot = self._robot
        signals = missed, prevented, mass, noise.position, noise.velocity
        bounds = share * self._stable, self._heavy, self._earned
        return _change(self._at_stake, *signals, *bounds, robot.spec.policy.bandwidth, robot.period)


@kernel
def _change(
    at_stake: OwnVector,
    missed: Vector,
    prevented: Vector,
    mass: Matrix,
    position_noise: Vector,
    velocity_noise: Vector,
    stable: float,
    heavy: Vector,
    earned: float,
    policy: float,
    period: float,
) -> Array:
    """A faster observer also follows more noise. The best is the cube root of their ratio."""
    change = np.zeros(len(missed))
    for j in range(len(missed)):
        at_stake[j] += period / _STAKE_MEMORY * (prevented[j] ** 2 - at_stake[j])
        precision = 1 / position_noise[j] ** 2 + (policy / velocity_noise[j]) ** 2
        beyond_noise = max(at_stake[j] * precision / (policy * period) - _NOISE_STAKE, 0.0)
        bandwidth = min(stable, policy * (0.1 + 0.3 * beyond_noise ** (1 / 3)))
        bandwidth = min(bandwidth, heavy[j] + earned * bandwidth)
        for i in range(len(missed)):
            change[i] += mass[i, j] * math.expm1(-bandwidth * period) / period * missed[j]
    return change


@kernel
def stop_hunting(
    change: OwnVector, position: Vector, goal: Vector, goal_velocity: Vector, count: Vector
) -> None:
    """A joint that has arrived to within an encoder's count would hunt around it for ever."""
    for j in range(len(change)):
        if abs(goal_velocity[j]) <= SLIP_SPEED / 10 and abs(goal[j] - position[j]) <= count[j]:
            change[j] = 0.0


@kernel
def respond(state: OwnMatrix, acceleration: Vector, bandwidth: float, period: float) -> Array:
    """Advance a critically damped loop's state, (2, J), and return its position before."""
    before = np.empty(len(acceleration))
    for j in range(len(before)):
        before[j] = state[0, j]
        state[1, j] += period * (acceleration[j] - bandwidth**2 * state[0, j])
        state[1, j] /= 1 + 2 * bandwidth * period
        state[0, j] += period * state[1, j]
    return before
