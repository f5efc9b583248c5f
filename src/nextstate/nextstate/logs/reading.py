"""The one way in for every kind of log."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nextstate.errors import InputError
from nextstate.logs.bags.folder import is_bag
from nextstate.logs.bags.pairing import Request, pair_topics
from nextstate.logs.bags.scan import scan_bag
from nextstate.logs.log import Log
from nextstate.logs.names import match_joints
from nextstate.robot.robot import Robot


def read_log(path: Path, robot: Robot | None = None, mapping: Path | None = None) -> Log:
    """Read a bag or a table. With a robot, the joints are the robot's, in its order."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Accepted: a bag or a table")
    if is_bag(path):
        request = Request()
        if robot:
            spec = robot.spec
            request = Request(robot.joints, spec.state_topic, spec.command.topic, spec.command.kind)
        bag = scan_bag(path, request.fields)
        log = pair_topics(bag, request)[0]
        if bag.is_own:
            return log
    else:
        table = np.genfromtxt(path, delimiter=",", names=True, deletechars="")
        names = table.dtype.names or ()
        present = [name[:-9] for name in names if name.endswith(".position")]
        joints = match_joints(robot.joints, present, str(path)) if robot else present
        signals = {
            signal: np.column_stack([table[f"{joint}.{signal}"] for joint in joints])
            for signal in ("position", "velocity", "effort", "command")
            if f"{joints[0]}.{signal}" in names
        }
        log = Log(str(path), tuple(joints), table["time"], **signals)
    if robot and robot.spec.command.adds_gravity and log.command is not None:
        gravity = np.array([robot.dynamics.gravity(pose) for pose in log.position])
        log = replace(log, command=log.command + gravity)
    return log
