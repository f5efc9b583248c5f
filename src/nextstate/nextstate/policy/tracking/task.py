"""Reference trajectories: smooth, seeded, within limits, and starting where the robot is."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.kernels import Matrix, Vector, kernel
from nextstate.core.ticks import Cycle, State
from nextstate.policy.tracking.workspace import COAST_TIME, workspace_of
from nextstate.robot.robot import Robot

_SINES = 3
_SPEED_SHARE = 0.5  # of the velocity limit
_APPROACH_SHARE = 0.25  # of the velocity limit, on the way to the trajectory
_SHORTEST_APPROACH = 1.0  # s


@dataclass(frozen=True)
class Waypoint:
    """A point on a trajectory. Arrays have shape (J,)."""

    position: Array
    velocity: Array
    acceleration: Array

    @property
    def state(self) -> State:
        """Without the acceleration."""
        return State(self.position, self.velocity)

    def __add__(self, other: "Waypoint") -> "Waypoint":
        acceleration = self.acceleration + other.acceleration
        return Waypoint(
            self.position + other.position, self.velocity + other.velocity, acceleration
        )

    def __sub__(self, other: "Waypoint") -> "Waypoint":
        return self + Waypoint(-other.position, -other.velocity, -other.acceleration)


class Trajectory(Protocol):
    """A path through joint space."""

    def at(self, time: float) -> Waypoint:
        """Where it is some seconds after its start."""


@dataclass(frozen=True)
class Shifted:
    """A trajectory whose time 0 lies at ``origin``, and which runs at a share of its speed."""

    path: Trajectory
    origin: float  # s
    speed: float = 1.0

    def at(self, time: float) -> Waypoint:
        point, speed = self.path.at(self.speed * (time - self.origin)), self.speed
        if speed == 1.0:
            return point
        return Waypoint(point.position, speed * point.velocity, speed**2 * point.acceleration)


@dataclass(frozen=True)
class Sines:
    """A sum of sines for each joint. ``center`` has shape (J,), the rest (S, J)."""

    center: Array
    amplitude: Array
    frequency: Array  # rad/s
    phase: Array

    def at(self, time: float) -> Waypoint:
        rows = _sum_sines(self.center, self.amplitude, self.frequency, self.phase, time)
        return Waypoint(rows[0], rows[1], rows[2])


@kernel
def _sum_sines(
    center: Vector, amplitude: Matrix, frequency: Matrix, phase: Matrix, time: float
) -> Array:
    rows = np.zeros((3, len(center)))
    for j in range(len(center)):
        rows[0, j] = center[j]
        for k in range(len(amplitude)):
            size, rate = amplitude[k, j], frequency[k, j]
            sine, cosine = math.sin(rate * time + phase[k, j]), math.cos(rate * time + phase[k, j])
            rows[0, j] += size * sine
            rows[1, j] += size * rate * cosine
            rows[2, j] -= size * rate**2 * sine
    return rows


def random_sines(robot: Robot, seed: int, speed: float = 1.0) -> Sines:
    """The shipped task: one slow, one medium and one fast sine on each joint, all clear."""
    rng = np.random.default_rng([seed, 0x7A5])
    policy, shape = robot.spec.policy, (_SINES, len(robot.joints))
    shares = rng.uniform(0.5, 1.0, shape) * np.array([[3.0], [2.0], [1.0]])
    amplitude = shares / shares.sum(0) * workspace_of(robot).amplitude
    bands = (np.arange(_SINES)[:, None] + rng.uniform(0.5, 1.0, shape)) / _SINES
    frequency = 2 * math.pi * policy.frequency * bands
    excess = (amplitude * frequency).sum(0) / (_SPEED_SHARE * robot.max_velocity)
    frequency = speed * frequency / np.maximum(excess, 1.0)
    return Sines(robot.home, amplitude, frequency, rng.uniform(0, 2 * math.pi, shape))


def cycle_sines(cycle: Cycle, speed: float = 1.0) -> Sines:
    """A Fourier series as a trajectory."""
    sine, cosine = np.array(cycle.sine), np.array(cycle.cosine)
    frequency = 2 * math.pi * speed / cycle.period * np.ones_like(sine).cumsum(axis=0)
    amplitude, phase = np.hypot(sine, cosine), np.arctan2(cosine, sine)
    return Sines(np.array(cycle.center), amplitude, frequency, phase)


@dataclass(frozen=True)
class Coast:
    """Comes to rest from a state, and stays there."""

    start: State

    def at(self, time: float) -> Waypoint:
        velocity = self.start.velocity * math.exp(-time / COAST_TIME)
        position = self.start.position + (self.start.velocity - velocity) * COAST_TIME
        return Waypoint(position, velocity, -velocity / COAST_TIME)


class Approach:
    """Eases from a state into a trajectory, taking longer the further away it is."""

    def __init__(self, start: State, goal: Trajectory, robot: Robot, speed: float = 1.0) -> None:
        self._coast = Coast(start)
        self._goal = goal
        path = np.array([goal.at(time).position for time in np.linspace(0.0, 10.0, 41)])
        distance = np.abs(path - start.position).max(0)
        peak_slope = 15 / 8  # of the quintic below
        slowest = (peak_slope * distance / (_APPROACH_SHARE * robot.max_velocity)).max()
        self.duration = max(float(slowest), _SHORTEST_APPROACH) / min(speed, 1.0)

    def at(self, time: float) -> Waypoint:
        goal = self._goal.at(time)
        if time >= self.duration:
            return goal
        coast, x = self._coast.at(time), time / self.duration
        share = x**3 * (10 - 15 * x + 6 * x**2)
        slope = 30 * x**2 * (1 - x) ** 2 / self.duration
        curve = 60 * x * (1 - x) * (1 - 2 * x) / self.duration**2
        apart, parting = goal.position - coast.position, goal.velocity - coast.velocity
        blended = coast.acceleration + share * (goal.acceleration - coast.acceleration)
        return Waypoint(
            coast.position + share * apart,
            coast.velocity + share * parting + slope * apart,
            blended + 2 * slope * parting + curve * apart,
        )
