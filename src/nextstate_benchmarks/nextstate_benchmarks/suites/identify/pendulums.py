"""DFKI's real double pendulum, and its single one, which was barely excited."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array, rms
from nextstate.core.schema import read_yaml
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.sim.engine import make_engine
from nextstate.sysid.offline import inertias
from nextstate.sysid.offline.identification import identify
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.replay import replay
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.runs import to_runs
from nextstate.sysid.offline.windows import Windows, cut_windows, margins
from nextstate.sysid.results.export_urdf import identified_urdf
from nextstate.sysid.results.findings import summarise
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.identify import common, mujoco_sysid

_AHEAD, _EVERY, _CUTOFF = 0.2, 0.05, 12.0  # s, s between starts, Hz
_DOUBLE = {
    "time": {"column": "time", "unit": "s"},
    "position": ["pos_meas1", "pos_meas2"],
    "command": ["tau_con1", "tau_con2"],
}
_SINGLE = {
    "time": {"column": "time", "unit": "s"},
    "position": "position",
    "command": {"columns": "torque", "file": {"name": "data_desired", "replaces": "data_measured"}},
}
_STANDARD_RIG = 0.546, 0.5  # kg and m, from the paper; the masses in these runs are not recorded
_METRIC = "angle_rms_0.2s"


def double_pendulum(folder: Path, request: Request) -> list[Row]:
    """Fit each of build C.1's two logs, and predict the other."""
    published = folder / "parameters/design_C.1/model_1.0"
    robot = common.robot_of((published / "acrobot.urdf").read_text())
    paths = sorted(folder.glob("sys_id/design_C.1/**/trajectory.csv"))
    logs = [common.read_mapped(path, robot, _DOUBLE) for path in paths]
    rows = []
    for fitted in range(1 if request.quick else len(logs)):
        others = logs[:fitted] + logs[fitted + 1 :]
        test = cut_windows(to_runs(others, robot, "effort", _CUTOFF), _AHEAD, _EVERY)
        score = partial(_error, RigidBody(robot), test)
        result, seconds = common.timed(partial(identify, robot, [logs[fitted]]))
        alone = _simulate_alone(identified_urdf(robot, result.urdf), robot, test)
        figures = {
            ("published", _METRIC): min(map(score, _published(robot, published))),
            ("identified_urdf", _METRIC): rms(alone - test.position[:, -1]),
            ("nextstate", _METRIC): score(result.full.parameters),
            ("nextstate", "cpu_seconds"): seconds,
        }
        if mujoco_sysid.is_installed():
            start = Parameters.described(robot)
            error, took = mujoco_sysid.best_fit(robot, [logs[fitted]], start, score, request.quick)
            figures |= {("mujoco_sysid", _METRIC): error, ("mujoco_sysid", "cpu_seconds"): took}
        case = f"fitted_on_{paths[fitted].parent.name}"
        rows += [row("double_pendulum", case, *key, value) for key, value in figures.items()]
    return rows


def single_pendulum(folder: Path, request: Request) -> list[Row]:
    """Whether each run gives a possible body, and a warning."""
    robot = common.robot_of(common.pendulum_urdf(*_STANDARD_RIG))
    rows = []
    for path in sorted(folder.glob("*/data_measured*.csv")):
        result = identify(robot, [common.read_mapped(path, robot, _SINGLE)])
        summary, models = summarise(result), (result.full.parameters, result.urdf)
        figures = {
            "physical": all(inertias.is_physical(model.bodies[0]) for model in models),
            "warned": summary["poorly_excited"],
            "joint_inertia": summary["bodies"][0]["joint_inertia"],
        }
        rows += [row("single_pendulum", path.stem, "nextstate", *pair) for pair in figures.items()]
    return rows


def _error(rigid: RigidBody, test: Windows, parameters: Parameters) -> float:
    return rms((replay(rigid, parameters, test).position - test.position)[:, -1])


def _published(robot: Robot, folder: Path) -> list[Parameters]:
    """The lab's model as its URDF has it, and as its own parameter file means it."""
    given, described = read_yaml(folder / "model_parameters.yml"), Parameters.described(robot)
    bodies = described.bodies.copy()
    bodies[:, 4] = bodies[:, 6] = given["I1"], given["I2"]  # about the joints' axes
    rotors = np.full(2, given["Ir"] * given["gr"] ** 2)
    corrected = replace(described, bodies=bodies)
    return [described, corrected, replace(corrected, rotor_inertia=rotors)]


def _simulate_alone(urdf: str, robot: Robot, test: Windows) -> Array:
    """The last positions (W, J) that PyBullet predicts, knowing nothing but the file."""
    joints = [joint.model_copy(update={"rotor_inertia": 0.0}) for joint in robot.spec.joints]
    spec = robot.spec.model_copy(update={"rate": 1 / test.step, "joints": joints})
    engine = make_engine("pybullet", Robot(spec, common.robot_of(urdf).description, robot.path))
    past, ends = margins(test.step)[0], []
    try:
        for position, velocity, commands in zip(
            test.position, test.velocity, test.command, strict=True
        ):
            engine.set_state(State(position[0], velocity[0]))
            for command in commands[past : past + test.steps]:
                engine.step(command)
            ends.append(engine.read_state().position)
    finally:
        engine.close()
    return np.array(ends)
