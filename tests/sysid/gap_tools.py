"""Simulated logs for the tests of gap, hybrid and excite."""

import sys
from contextlib import closing

import numpy as np
import pytest

from nextstate.cli.app import main
from nextstate.logs.log import Log
from nextstate.policy.tracking.task import Approach, random_sines
from nextstate.policy.tracking.tracker import Tracker
from nextstate.robot.robot import load_robot
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target

NOISE = fx.SensorNoise(position=1e-4, velocity=5e-3)


def make_arm(folder, axes=("0 0 1", "0 1 0", "0 1 0"), homes=(0, 0.6, 0.8), shape="", reach=3):
    """Links of 0.3 m and 1 kg in a row, on a base that reaches 0.3 m down."""

    def link(name, middle):
        return f"""<link name="{name}"><inertial><origin xyz="0 0 {middle}"/><mass value="1"/>
          <inertia ixx="0.008" iyy="0.008" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial>
          <collision><origin xyz="0 0 {middle}"/>
          <geometry>{shape or '<box size="0.06 0.06 0.3"/>'}</geometry></collision></link>"""

    parts, joints = [link("link0", -0.15)], []
    for i, (axis, home) in enumerate(zip(axes, homes, strict=True), 1):
        parts.append(f"""{link(f"link{i}", 0.15)}<joint name="j{i}" type="revolute">
          <parent link="link{i - 1}"/><child link="link{i}"/><axis xyz="{axis}"/>
          <origin xyz="0 0 {0.3 * (i > 1)}"/><dynamics damping="0.05"/>
          <limit lower="-{reach}" upper="{reach}" effort="40" velocity="4"/></joint>""")
        joints.append(
            f"{{name: j{i}, lower: -{reach}, upper: {reach}, max_velocity: 4, max_effort: 40, "
            f"rotor_inertia: 0.05, home: {home}}}"
        )
    (folder / "arm.urdf").write_text(f'<robot name="arm">{"".join(parts)}</robot>')
    (folder / "arm.yaml").write_text(
        f"name: arm\ndescription: arm.urdf\njoints: [{', '.join(joints)}]\n"
    )
    return load_robot(folder / "arm.yaml")


def record(robot, effects=(), seconds=10.0, seed=1, path=None, motor=lambda command, _: command):
    """The tracker alone on a target. ``motor`` changes the torque after it has been logged."""
    policy, rows = Tracker(robot), []
    with closing(Target(make_engine("pybullet", robot), Gap(effects=[*effects, NOISE]))) as target:
        target.reset(seed)
        way = Approach(target.true_state(), path or random_sines(robot, seed), robot)
        for tick in range(round(seconds / robot.period)):
            state = target.measure()
            command = policy.act(state, way.at(tick * robot.period))
            rows.append((state.position, command))
            target.step(motor(command, target.true_state()))
    position, command = np.array(rows).swapaxes(0, 1)
    return Log("sim", robot.joints, robot.period * np.arange(len(rows)), position, command=command)


def save_table(log, path):
    names = [f"{joint}.{signal}" for signal in ("position", "command") for joint in log.joints]
    table = np.column_stack([log.time, log.position, log.command])
    np.savetxt(path, table, delimiter=",", header=",".join(["time", *names]), comments="")
    return path


def run(capsys, *arguments):
    """The command line's exit status, stdout and stderr."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as end:
        patch.setattr(sys, "argv", ["nextstate", *map(str, arguments)])
        patch.setattr("signal.signal", lambda *_: None)
        main()
    return end.value.code, *capsys.readouterr()
