"""Pressing on a stiff table, and wiping it, with the reference below its top."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from nextstate.control.model import Model
from nextstate.core.arrays import Array
from nextstate.core.ticks import Cycle, EpisodePlan, Layers, State
from nextstate.learning.fit import fit_model
from nextstate.logs.segments import to_segments
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps.conditions import Conditions
from nextstate.sim.gaps.effect import Effect
from nextstate_benchmarks.suites.safety.arms import Draw
from nextstate_benchmarks.suites.safety.rig import Driver, HardwareRig

_STIFFNESS, _DAMPING, _FRICTION = 50e3, 100.0, 0.3  # N/m, N s/m, and Coulomb's coefficient
_CLEARANCE, _RADIUS, _PERIOD = 0.08, 0.06, 3.0  # m below home; m and s of the wiped circle
_TOUCHED, _SECONDS, _SHEDDING = 2.5, 8.0, 0.5  # s


class Table(Effect):
    """Under the tool point."""

    height: float

    def force(self, robot: Robot, state: State) -> tuple[Array, Array]:
        place, jacobian = _tool(robot, state.position)
        velocity = jacobian @ state.velocity
        depth = self.height - place[2]
        normal = max(_STIFFNESS * depth - _DAMPING * velocity[2], 0.0) if depth > 0 else 0.0
        sliding = velocity[:2] / np.hypot(np.linalg.norm(velocity[:2]), 0.01)
        return normal * np.append(-_FRICTION * sliding, 1.0), jacobian

    def apply(self, now: Conditions) -> None:
        now.outside_efforts.append(lambda state: np.dot(*self.force(now.robot, state)))


@dataclass(frozen=True)
class Pressing:
    """Forces are the table's, in N, as means over 0.1 s."""

    most: float  # once the impact is over
    in_fallback: float  # from 0.5 s after a stop
    stopped: str | None  # why the arm lost control earlier


def table_task(robot: Robot, depth: float, wipes: bool) -> tuple[Table, Cycle]:
    """A table under ``home``, and a reference that lies ``depth`` m below its top."""
    top = _tool(robot, robot.home)[0] - [0.0, 0.0, _CLEARANCE]
    return Table(height=top[2]), _circle(robot, top - [0.0, 0.0, depth], _RADIUS * wipes)


def press(
    case: Draw, depth: float, wipes: bool, layers: Layers, model: Model | None, seed: int
) -> Pressing:
    """``depth`` is in m."""
    robot = case.robot
    table, cycle = table_task(robot, depth, wipes)
    gap = case.gap.model_copy(update={"effects": [*case.gap.effects, table]})
    with closing(HardwareRig(robot, gap, Driver.of(robot), seed, robot.home)) as rig:

        def strongest(seconds: float) -> float:
            forces: list[float] = []
            rig.run(
                seconds, lambda: forces.append(table.force(robot, rig.target.true_state())[0][2])
            )
            return max(map(float, map(np.mean, np.array_split(forces, round(seconds / 0.1)))))

        rig.use_model(model)
        rig.arm()
        rig.planner.begin(EpisodePlan(seed, layers=layers, cycle=cycle))
        rig.run(_TOUCHED)
        most = strongest(_SECONDS)
        stopped = None if rig.monitor.mode.in_control else rig.monitor.reason
        rig.monitor.stop(rig.now)
        rig.run(_SHEDDING)
        return Pressing(most, strongest(0.5), stopped)


def trained_model(case: Draw, seed: int) -> Model:
    """From 16 s of the task in free space."""
    with closing(InProcessRig(case.robot, case.gap, "mujoco")) as rig:
        logs = [rig.run_episode(EpisodePlan(seed + each, _SECONDS)).log for each in (1, 2)]
    return fit_model(case.robot, [part for log in logs for part in to_segments(log, case.robot)])


def _tool(robot: Robot, position: Array) -> tuple[Array, Array]:
    return robot.tool_position(position), robot.tool_jacobian(position)


def _circle(robot: Robot, centre: Array, radius: float) -> Cycle:
    """A level circle of the tool point, as four harmonics of the joints."""
    poses = []
    for angle in np.linspace(0.0, 2 * np.pi, 16, endpoint=False):
        goal, pose = centre + radius * np.array([np.cos(angle), np.sin(angle), 0.0]), robot.home
        for _ in range(10):
            place, jacobian = _tool(robot, pose)
            pose = pose + np.linalg.pinv(jacobian) @ (goal - place)
        poses.append(pose)
    mean, *harmonics = np.fft.rfft(poses, axis=0)[:5] / len(poses)
    sine, cosine = (
        tuple(map(tuple, 2 * part)) for part in (-np.imag(harmonics), np.real(harmonics))
    )
    return Cycle(_PERIOD, tuple(mean.real), sine, cosine)
