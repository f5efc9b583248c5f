"""A four-joint arm, its simulated logs, and a user who does what a refusal says."""

import re
from contextlib import closing

import numpy as np
import yaml

from nextstate.logs.log import Log
from nextstate.policy.tracking.task import Approach, random_sines
from nextstate.policy.tracking.tracker import Tracker
from nextstate.robot.robot import load_robot
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target

# Name, axis, offset from the joint before, centre of mass, mass and home.
JOINTS = [
    ("waist", "0 0 1", "0 0 0.2", "0.02 0 0.05", 3.0, 0.2),
    ("shoulder", "0 1 0", "0.08 0 0.1", "0.03 0.02 0.2", 3.0, 0.5),
    ("elbow", "0 1 0", "0.05 0 0.4", "0.15 0 0.03", 2.0, -0.3),
    ("roll", "1 0 0", "0.3 0 0.05", "0.05 0.02 0.1", 1.0, 0.4),
]
NAMES = [joint[0] for joint in JOINTS]
NOISE = {"kind": "sensor_noise", "position": 2e-4, "velocity": 0.02}
WORN = [
    {"kind": "payload", "mass": 0.5},
    {"kind": "friction", "dry": [0.8, 1.0, 0.6, 0.2]},
    {"kind": "delay", "seconds": 0.01},
]


def write_arm(folder, kind="effort", joints=JOINTS, adds_gravity=False, constants=(), **fields):
    folder.mkdir(exist_ok=True)
    parts, entries, parent = ['<link name="base"/>'], [], "base"
    for index, (name, axis, offset, centre, mass, home) in enumerate(joints):
        parts.append(f"""<link name="{name}_link"><inertial><origin xyz="{centre}"/>
          <mass value="{mass}"/><inertia ixx="0.02" iyy="0.02" izz="0.01" ixy="0" ixz="0" iyz="0"/>
          </inertial></link><joint name="{name}" type="revolute"><parent link="{parent}"/>
          <child link="{name}_link"/><origin xyz="{offset}"/><axis xyz="{axis}"/>
          <limit lower="-2.8" upper="2.8" effort="90" velocity="4"/></joint>""")
        entry = {"name": name, "lower": -2.8, "upper": 2.8, "max_velocity": 4, "max_effort": 90}
        entry |= {"home": home, "rotor_inertia": 0.05}
        entry |= {} if kind == "effort" else {"stiffness": 150, "damping": 12}
        entries.append(entry | ({"torque_constant": constants[index]} if constants else {}))
        parent = f"{name}_link"
    (folder / "arm.urdf").write_text(f'<robot name="arm">{"".join(parts)}</robot>')
    spec = {"name": "arm", "description": "arm.urdf", "joints": entries, **fields}
    spec["command"] = {"kind": kind, "adds_gravity": adds_gravity}
    (folder / "arm.yaml").write_text(yaml.safe_dump(spec))
    return load_robot(folder / "arm.yaml")


def record(robot, effects=WORN, seconds=10.0, seed=1, engine="mujoco"):
    """The tracker's run, with the commands as they were on the wire."""
    policy, rows = Tracker(robot), []
    with closing(Target(make_engine(engine, robot), Gap(effects=[NOISE, *effects]))) as target:
        way = Approach(target.true_state(), random_sines(robot.without_collisions(), seed), robot)
        for tick in range(round(seconds / robot.period)):
            state = target.measure()
            sent = robot.to_wire(policy.act(state, way.at(tick * robot.period)), state)
            rows.append((state.position, state.velocity, sent))
            target.step(sent)
    position, velocity, command = np.array(rows).swapaxes(0, 1)
    time = robot.period * np.arange(len(rows))
    return Log("run", robot.joints, time, position, velocity, command=command)


def save_table(log, path):
    signals = [
        s for s in ("position", "velocity", "effort", "command") if getattr(log, s) is not None
    ]
    names = [f"{joint}.{signal}" for signal in signals for joint in log.joints]
    table = np.column_stack([log.time, *(getattr(log, signal) for signal in signals)])
    np.savetxt(path, table, "%.8g", ",", header=",".join(["time", *names]), comments="")
    return path


def follow(mends, robot, mapping):
    """Put each indented line where the line above says, and load the robot again."""
    spec = yaml.safe_load(robot.path.read_text())
    mapped = yaml.safe_load(mapping.read_text()) if mapping.exists() else {}
    joints = {joint["name"]: joint for joint in spec["joints"]}
    for line in mends:
        if not line.startswith(" "):
            place = line
        elif "mapping file" in place:
            mapped |= yaml.safe_load(line)
        elif "list the joints" in place:
            spec["joints"] = [joints[name] for name in line.strip().split(", ")]
        elif joint := re.search(r"for the joint (\w+)", place):
            joints[joint[1]] |= yaml.safe_load(line)
        else:
            (spec["command"] if "under command" in place else spec).update(yaml.safe_load(line))
    robot.path.write_text(yaml.safe_dump(spec))
    mapping.write_text(yaml.safe_dump(mapped))
    return load_robot(robot.path)
