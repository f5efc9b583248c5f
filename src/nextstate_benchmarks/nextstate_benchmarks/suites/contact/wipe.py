"""Wiping at 10 N over a board that is 5 mm off and tilted.

``policy`` is the shipped one, which sets the force. ``path`` is a user's trajectory that lies
10 mm under the board, with a stiffness of 1,000 N/m, and ``servos`` the same on position servos.
``policy_servos`` is the shipped policy on those.
"""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from nextstate.control.model import Model
from nextstate.core.arrays import rms
from nextstate.core.ticks import DIRECT, EpisodePlan, Layers
from nextstate.demo.baseline import BARE
from nextstate.policy.motion.path import Points
from nextstate.policy.motion.planning import Present, TrajectoryPlanner
from nextstate.policy.motion.pose import PoseSolver
from nextstate.policy.motion.profiles import at_rest
from nextstate.robot.robot import Robot, load_robot
from nextstate.robot.spec.contact import ComplianceSpec
from nextstate.robot.spec.policy import PolicySpec
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.scene_effects import ObjectError
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.contact import setting
from nextstate_benchmarks.suites.contact.integrator import TUNINGS, IntegratorTuning
from nextstate_benchmarks.suites.harm.robots import edited, with_joints

FORCE = 10.0  # N
_OFF, _TILT = 0.005, math.radians(2.0)  # m; rad
_STIFFNESS = 1000.0  # N/m
_SECONDS, _SCORED_FROM = 11.0, 5.0
_RADII, _LAP, _DESCENT = np.array([0.06, 0.1]), 6.0, 2.0  # m; s; s
_SERVO_STIFFNESS = np.array([3000.0, 3000.0, 2000.0, 2000.0, 500.0, 500.0, 200.0])  # N m/rad
_BOARDS = 2  # for each arm


@dataclass(frozen=True)
class Wiped:
    """In N. A run that the monitor stops has no force from then on."""

    error: float  # rms
    peak: float  # of the means over a tick
    is_stopped: bool


def run(request: Request) -> Iterator[Row]:
    """The integrator is tuned on each arm, over another board."""
    first, robots = setting.FIRST_SCORED_SEED, variants()
    results: dict[tuple[str, str], list[Wiped]] = {}
    for arm in range(first, first + (1 if request.quick else 2)):
        gap = setting.worn(robots["path"], arm)
        boards = [10 * arm + each for each in range(1 if request.quick else _BOARDS)]
        models = {
            is_torque: setting.free_space_model(robots[name].without_objects(), gap, arm)
            for is_torque, name in ((True, "path"), (False, "servos"))
        }
        for name, robot in robots.items():
            model = models[robot.servo.is_identity]
            methods: dict[str, tuple[Layers, Model | IntegratorTuning | None]] = {
                "direct": (DIRECT, None),
                "no_model": (Layers(), None),
                "nextstate": (Layers(), model),
            }
            if robot.servo.is_identity:
                best = min(TUNINGS, key=lambda each: wipe(robot, gap, arm % 2, BARE, each).error)
                methods["integrator"] = BARE, best
            for method, chosen in methods.items():
                runs = [wipe(robot, gap, board, *chosen) for board in boards]
                results.setdefault((name, method), []).extend(runs)
                request.progress(f"{name}, {method}: {[round(each.error, 1) for each in runs]} N")
    for (name, method), runs in results.items():
        yield row("wipe", name, method, "force_rms_error", fmean(each.error for each in runs))
        yield row("wipe", name, method, "worst_rms_error", max(each.error for each in runs))
        yield row("wipe", name, method, "peak_force", max(each.peak for each in runs))
        yield row("wipe", name, method, "stopped", sum(each.is_stopped for each in runs))


def variants() -> dict[str, Robot]:
    """The four robots, by name."""
    robot = load_robot("wipe")
    compliance = ComplianceSpec(stiffness=(None, None, _STIFFNESS))
    spec = robot.spec.model_copy(update={"policy": PolicySpec(), "compliance": compliance})
    tracking = Robot(spec, robot.description, robot.path)
    return {
        "policy": robot,
        "path": tracking,
        "servos": on_servos(tracking),
        "policy_servos": on_servos(robot),
    }


def on_servos(robot: Robot, stiffer: float = 1.0) -> Robot:
    """The iiwa as it is in its position mode."""
    inertia, stiffness = (
        robot.dynamics.mass_matrix(robot.home).diagonal(),
        stiffer * _SERVO_STIFFNESS,
    )
    servos = with_joints(
        edited(robot, command={"kind": "position", "adds_gravity": True}),
        stiffness=stiffness.tolist(),
        damping=(2 * np.sqrt(stiffness * inertia)).tolist(),
    )
    return Robot(servos.spec, robot.description, robot.path)  # with its collision shapes


def misplaced(seed: int) -> ObjectError:
    """Too high for even seeds and too low for odd ones, tilted about a drawn axis."""
    angle = np.random.default_rng([seed, 0xB0A]).uniform(0, 2 * math.pi)
    tilt = _TILT * math.cos(angle), _TILT * math.sin(angle), 0.0
    return ObjectError(name="board", shift=(0.0, 0.0, _OFF * (-1) ** seed), rpy=tilt)


def wipe(
    robot: Robot, gap: Gap, seed: int, layers: Layers, method: Model | IntegratorTuning | None
) -> Wiped:
    """One run, on the other engine."""
    with closing(
        InProcessRig(robot, gap.plus(misplaced(seed)), setting.other_engine(robot))
    ) as rig:
        if isinstance(method, IntegratorTuning):
            method.install(rig, robot)
        else:
            rig.use_model(method)
        forces = np.array(list(pressing_forces(rig, robot, seed, layers)))
        is_stopped = not rig.monitor.mode.in_control
    scored = forces[round(_SCORED_FROM / robot.period) :]
    return Wiped(rms(scored - FORCE), float(forces.max()), is_stopped)


def pressing_forces(rig: InProcessRig, robot: Robot, seed: int, layers: Layers) -> Iterator[float]:
    """The true upward force on the tool, for each tick."""
    rig.reset(seed)
    rig.planner.begin(EpisodePlan(seed, layers=layers))
    if commander := rig.planner.commander:
        rig.planner.hold()
    for tick in range(round(_SECONDS / robot.period)):
        rig.tick()
        if commander and tick == 1:
            start = Present(0.5, at_rest(robot.home))
            commander.submit(TrajectoryPlanner(robot).play(_strokes(robot), start))
        yield float(rig.target.tool_wrench()[2]) * rig.monitor.mode.in_control


def _strokes(robot: Robot) -> Points:
    """Down from home, and around the shipped policy's ellipse."""
    solver, position = PoseSolver(robot), robot.home
    start = robot.dynamics.link_pose(position, solver.link)[0]
    down = robot.object_poses[0, :3] - robot.tool_position(position) - [0, 0, FORCE / _STIFFNESS]
    time, rows = np.arange(0.0, _SECONDS, 0.1), []
    for now in time:
        share, phase = (
            math.sin(math.pi / 2 * min(now / _DESCENT, 1.0)) ** 2,
            2 * math.pi * now / _LAP,
        )
        around = np.append(_RADII * [math.cos(phase), math.sin(phase)], 0.0)
        target = start.copy()
        target.translation = start.translation + share * (down + around)
        rows.append(position := solver.solve(target, position, robot.home)[0])
    return Points(time, np.array(rows))
