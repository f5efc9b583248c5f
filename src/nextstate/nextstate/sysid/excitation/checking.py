"""Whether a robot can run a cycle: the way in, the cycle itself, and coming to rest."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Cycle, State
from nextstate.policy.tracking.task import Approach, Coast, cycle_sines
from nextstate.policy.tracking.workspace import blind_limit
from nextstate.robot.collision.checker import CollisionChecker
from nextstate.robot.robot import Robot
from nextstate.sysid.excitation.conditioning import sample

MOST_SHARE = 0.9  # of the velocity and effort limits; the rest is for feedback and noise
_PER_WAVE = 100  # points in each wave of the fastest harmonic
_MOST_POINTS = 4000  # of the way in, which is long where a joint is slow
_STOPS, _STOP_TIMES = 40, np.array([0.0, 0.05, 0.1, 0.2, 0.4, 2.0])  # places to stop at; s


@dataclass(frozen=True)
class CycleCheck:
    """``problem`` is empty if the cycle may run. The shares, shape (J,), are of the limits."""

    problem: str
    velocity_share: Array
    effort_share: Array


def check_cycle(robot: Robot, cycle: Cycle, collision: CollisionChecker) -> CycleCheck:
    """Follow the reference that the planner would give, on the described robot."""
    velocity, effort = np.zeros((2, len(robot.joints)))
    if problem := _too_far(robot, cycle, collision):
        return CycleCheck(problem, velocity, effort)
    for stage, motion in _stages(robot, cycle):
        velocity = np.maximum(velocity, np.abs(motion[1]).max(axis=0) / robot.max_velocity)
        torque = np.abs([robot.dynamics.inverse(*point) for point in motion.swapaxes(0, 1)])
        torque += robot.dynamics.dry_friction
        effort = np.maximum(effort, torque.max(axis=0) / robot.max_effort)
        problem = (
            _out_of_range(robot, motion)
            or _too_much(robot, velocity, "velocity")
            or _too_much(robot, effort, "effort")
            or next(filter(None, map(collision.problem, motion[0])), "")
        )
        if problem:
            return CycleCheck(f"{stage}, {problem}", velocity, effort)
    return CycleCheck("", velocity, effort)


def _stages(robot: Robot, cycle: Cycle) -> Iterator[tuple[str, Array]]:
    path, count = cycle_sines(cycle), _PER_WAVE * len(cycle.sine)
    yield "on the trajectory", sample(path, np.linspace(0, cycle.period, count + 1))
    stops = [Coast(path.at(time).state) for time in np.arange(_STOPS) * cycle.period / _STOPS]
    yield "coming to rest", np.concatenate([sample(stop, _STOP_TIMES) for stop in stops], axis=1)
    # Episodes last whole periods, so on hardware the next one starts near the first stop.
    starts = {"home": robot.home, "the last episode's end": stops[0].at(np.inf).position}
    for name, pose in starts.items():
        way = Approach(State(pose, np.zeros_like(pose)), path, robot)
        points = min(round(count * way.duration / cycle.period) + _PER_WAVE, _MOST_POINTS)
        yield f"on the way in from {name}", sample(way, np.linspace(0, way.duration, points))


def _out_of_range(robot: Robot, motion: Array) -> str:
    """The monitor also trips where a joint is too fast to stop short of its limit."""
    rest = motion[0] + robot.spec.safety.braking_time * motion[1]
    for where, verb in ((motion[0], "reaches"), (rest, "could only stop at")):
        beyond = np.maximum(robot.lower - where, where - robot.upper)
        row, j = np.unravel_index(beyond.argmax(), beyond.shape)
        if not beyond[row, j] <= 1e-9:
            return (
                f"{robot.joints[j]} {verb} {where[row, j]:.3g}, beyond its position limits "
                f"[{robot.lower[j]:.3g}, {robot.upper[j]:.3g}]"
            )
    return ""


def _too_much(robot: Robot, share: Array, what: str) -> str:
    if share.max() <= MOST_SHARE:
        return ""
    return (
        f"{robot.joints[share.argmax()]} needs {share.max():.0%} of its {what} limit, "
        f"where {MOST_SHARE:.0%} is accepted"
    )


def _too_far(robot: Robot, cycle: Cycle, collision: CollisionChecker) -> str:
    times = np.linspace(0, cycle.period, _PER_WAVE * len(cycle.sine))
    away = np.abs(sample(cycle_sines(cycle), times)[0] - robot.home).max(axis=0)
    for j in np.flatnonzero(away > blind_limit(robot, collision)):
        return (
            f"{robot.joints[j]} goes {away[j]:.3g} from home, more than policy.blind_amplitude "
            "allows while collision shapes are missing"
        )
    return ""
