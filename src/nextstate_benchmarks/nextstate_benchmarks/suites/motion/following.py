"""A planner's trajectory on a case of ``bench harm``: nextstate, and a PID controller."""

import itertools
import math
from contextlib import closing

import numpy as np

from nextstate.core.arrays import rms
from nextstate.core.ticks import EpisodePlan
from nextstate.policy.motion.execution import Execution, Tolerances
from nextstate.policy.motion.path import Path, Points
from nextstate.policy.motion.profiles import MotionLimits
from nextstate.policy.tracking.task import Approach, random_sines
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.target import Target
from nextstate_benchmarks.suites.harm.cases import Case

_STILL, _SECONDS, _SETTLING = 1.0, 6.0, 2.0  # s: before the path; of it; of it that are not scored
_STIFFNESS, _DAMPING, _INTEGRAL = (1.0, 0.5), (0.35, 0.6, 1.0, 1.6, 2.5), (0.0, 0.15, 0.3, 0.6, 1.0)


def planned_error(case: Case) -> float:
    """RMS of the true position about the path, with no model. Infinite if the monitor stops it."""
    robot, path, errors = case.robot, _path(case, 1), []
    with closing(InProcessRig(robot, case.gap)) as rig:
        rig.reset(case.seed(1))
        rig.planner.begin(EpisodePlan())
        rig.planner.hold()
        for tick in range(round((_STILL + _SECONDS) / robot.period)):
            if tick == round(_STILL / robot.period) and rig.planner.commander:
                rig.planner.commander.submit(
                    Execution(path, _STILL, True, Tolerances.default(robot))
                )
            if (time := tick * robot.period - _STILL) >= _SETTLING:
                errors.append(path.at(time).position - rig.target.true_state().position)
            rig.tick()
        return rms(np.array(errors)) if rig.monitor.mode.in_control else math.inf


def tuned_pid_error(case: Case) -> float:
    """With the best gains of a grid, found on this very robot along another path."""
    tuning = _path(case, 2)
    grid = itertools.product(_STIFFNESS, _DAMPING, _INTEGRAL)
    return _pid_error(
        case, _path(case, 1), min(grid, key=lambda each: _pid_error(case, tuning, each))
    )


def _path(case: Case, index: int) -> Path:
    """Ten points a second, with velocities and accelerations, as MoveIt gives them."""
    robot, time = case.robot, np.arange(0.0, _SECONDS + 0.2, 0.1)
    way = Approach(robot.at_rest(), random_sines(robot, case.seed(index)), robot)
    rows = np.array([(p.position, p.velocity, p.acceleration) for p in map(way.at, time)])
    return Path.through(Points(time, rows[:, 0], rows[:, 1], rows[:, 2]), MotionLimits.of(robot))


def _pid_error(case: Case, path: Path, shares: tuple[float, float, float]) -> float:
    """Each joint's stiffness is a share of the tracker's own on it."""
    robot, bandwidth = case.robot, case.robot.spec.policy.bandwidth * math.sqrt(shares[0])
    inertia = robot.dynamics.mass_matrix(robot.home).diagonal()
    stiffness, damping = inertia * bandwidth**2, 2 * shares[1] * inertia * bandwidth
    integral, errors = np.zeros_like(inertia), []
    with closing(Target(make_engine(robot.source_engine, robot), case.gap)) as target:
        target.reset(case.seed(1))
        for time in np.arange(-_STILL, _SECONDS, robot.period):
            wanted, state = path.at(max(time, 0.0)), target.measure()
            error = wanted.position - state.position
            if np.abs(error).max() > 1.0:
                return math.inf
            if time >= _SETTLING:
                errors.append(wanted.position - target.true_state().position)
            integral += shares[2] * bandwidth * robot.period * stiffness * error
            effort = stiffness * error + damping * (wanted.velocity - state.velocity) + integral
            effort += robot.dynamics.gravity(state.position)
            target.step(np.clip(effort, -robot.max_effort, robot.max_effort))
    return rms(np.array(errors))
