"""Takes a log as it was read to SI units at the joints, and to the robot's order."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import Imu, State
from nextstate.logs.log import Log
from nextstate.logs.mapping import SIGNALS, LogMapping, SignalMapping
from nextstate.logs.names import listed, match_joints
from nextstate.logs.units import find_unit
from nextstate.robot.robot import Robot

_ROWS = 1 << 16  # converted at once, in place, so that a long log is never held twice


def check_mapping_fits(mapping: LogMapping, path: Path | None, joints: int, whose: str) -> None:
    """Refuse lists that are not as long as the joints are many."""
    for field, length in mapping.lengths().items():
        if length != joints:
            raise InputError(
                f"{path}: {field} has {length} entries, and {whose} has {joints} joints. "
                "List the joints that they stand for under 'joints'."
            )


def command_kind(mapping: LogMapping, path: Path | None, robot: Robot | None) -> str | None:
    """What the commands are, from their unit or else from the robot file."""
    unit = find_unit(mapping.command.unit or "")
    kind = unit and unit.quantity.replace("current", "effort")
    if kind and robot and kind != robot.spec.command.kind:
        raise InputError(
            f"{path}: command.unit: {mapping.command.unit!r} makes these {kind} commands, and "
            f"{robot.path} has command.kind: {robot.spec.command.kind}"
        )
    if not kind and not robot and mapping.command.motor_side:
        raise InputError(f"{path}: command.unit: needed to take commands through the gears")
    return robot.spec.command.kind if robot else kind


def apply_mapping(log: Log, mapping: LogMapping, kind: str | None) -> None:
    """Convert a freshly read log's arrays in place."""
    for name, signal in mapping.signals.items():
        values = getattr(log, name)
        if values is not None:
            _convert(values, signal, mapping, (kind if name == "command" else name) == "effort")
    if log.powered is not None and log.command is not None:
        log.command[~log.powered] = 0.0 if kind == "effort" else np.nan


def _convert(values: Array, signal: SignalMapping, mapping: LogMapping, is_effort: bool) -> None:
    if unit := find_unit(signal.unit or ""):
        values *= unit.factor
    if signal.scale:
        values *= signal.scale
    if signal.motor_side:
        matrix = mapping.gears if is_effort else np.linalg.inv(mapping.gears).T
        for start in range(0, len(values), _ROWS):
            block = values[start : start + _ROWS]
            missing = ~np.isfinite(block)  # spoils only the joints that its motor drives
            block[:] = np.where(missing, 0.0, block) @ matrix
            block[missing @ (matrix != 0)] = np.nan
    if signal.offset:
        values += signal.offset


def apply_order(log: Log, mapping: LogMapping, path: Path | None) -> None:
    """Hand each value, in place, to the joint that its signal's ``order`` names."""
    for name, signal in mapping.signals.items():
        if signal.order is None:
            continue
        if sorted(signal.order) != sorted(log.joints):
            raise InputError(
                f"{path}: {name}.order: got {listed(signal.order)}. "
                f"Accepted: {listed(list(log.joints))}, in any order"
            )
        if (values := getattr(log, name)) is not None:
            columns = [signal.order.index(joint) for joint in log.joints]
            for start in range(0, len(values), _ROWS):
                values[start : start + _ROWS] = values[start : start + _ROWS, columns]


def from_amperes(log: Log, robot: Robot) -> Log:
    """Make torques, in place, of a robot's currents. A signal with a stated unit is one already."""
    names = ["effort", "command"] if robot.spec.command.kind == "effort" else ["effort"]
    currents = [getattr(log, name) for name in names if name not in log.origin.in_torque]
    currents = [values for values in currents if values is not None]
    if not robot.uses_amperes or not currents:
        return log
    for values in currents:
        values *= robot.torque_constant
    note = "efforts were read as amperes, by the robot file's torque constants"
    return replace(log, notes=(*log.notes, note))


def with_imu_at_base(log: Log, robot: Robot) -> Log:
    """Another program has logged the IMU where it sits."""
    if log.imu is None or not robot.has_free_base:
        return log
    from nextstate.robot.imu_link import ImuLink  # fixed bases need no MuJoCo

    mount, link = robot.imu_mount, ImuLink.of(robot)
    if mount.is_at_origin and link is None:
        return log
    rows = mount.turned(log.imu)
    seconds = np.diff(log.time, prepend=log.time[:1])[:, None]
    seconds[seconds <= 0] = np.inf

    def rate(values: Array) -> Array:
        return np.asarray(np.nan_to_num(np.diff(values, axis=0, prepend=values[:1]) / seconds))

    rows = mount.at_origin(rows, rate(rows[:, 4:7]))
    if link:
        speeds = rate(log.position) if log.velocity is None else log.velocity
        readings = zip(map(Imu.of, rows), map(State, log.position, speeds), log.time, strict=True)
        rows = np.array([link.at_base(*each).row() for each in readings])
    return replace(log, imu=rows, notes=(*log.notes, f"the IMU was taken to sit at {mount.source}"))


def in_robot_order(log: Log, robot: Robot, source: str) -> Log:
    """Only the robot's joints, in its order."""
    if log.joints == robot.joints:
        return log
    columns = [log.joints.index(name) for name in match_joints(robot.joints, log.joints, source)]
    signals = {name: getattr(log, name) for name in (*SIGNALS, "reference")}
    chosen = {name: values[:, columns] for name, values in signals.items() if values is not None}
    return replace(log, joints=robot.joints, **chosen)


def restore_gravity(log: Log, robot: Robot) -> Log:
    """Make full torques, in place, of the commands to a robot that adds gravity itself."""
    spec = robot.spec.command
    if not spec.adds_gravity or spec.kind != "effort" or log.command is None:
        return log
    for row, pose in enumerate(log.position):
        if log.powered is None or log.powered[row]:
            log.command[row] += robot.dynamics.gravity(pose)
    note = "the robot adds gravity torque itself, so that was added to the commands"
    return replace(log, notes=(*log.notes, note))
