"""The one way in for every kind of log."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.logs import conversion, own_format
from nextstate.logs.bags.folder import is_bag
from nextstate.logs.bags.object_tracks import read_objects
from nextstate.logs.bags.pairing import pair_topics
from nextstate.logs.bags.scan import BagContents, scan_bag
from nextstate.logs.bags.topics import NoJointStatesError, TopicSelection
from nextstate.logs.log import Log, Origin
from nextstate.logs.mapping import LogMapping, load_mapping
from nextstate.logs.tables.lerobot import find_info
from nextstate.logs.tables.table_log import read_table
from nextstate.logs.unfilled import without_unfilled_commands
from nextstate.robot.robot import Robot


@dataclass(frozen=True)
class LogSource:
    """A log with what else its file told. A bag need not hold a log at all."""

    log: Log | None
    messages: int  # of a table, its rows
    bag: BagContents | None = None
    received: Array | None = None  # s, shape (N,): when the recorder got each sample
    why_no_log: str = ""
    kind: str | None = None  # of the commands, where the robot or the mapping tells


def read_log(
    path: Path, robot: Robot | None = None, mapping: Path | None = None, reference: bool = True
) -> Log:
    """Read a bag or a table. With a robot, the joints are the robot's, in its order.

    Without ``reference``, a bag's reference is skipped, which saves memory.
    """
    reading = read_all(path, robot, mapping, reference)
    if reading.log is None:
        raise InputError(reading.why_no_log)
    return reading.log


def read_all(
    path: Path,
    robot: Robot | None = None,
    mapping: Path | None = None,
    reference: bool = True,
    default: LogMapping | None = None,
) -> LogSource:
    """Like ``read_log``, but a bag without joint states is no error.

    ``default`` applies where there is no mapping file.
    """
    if not path.is_file() and not path.is_dir():
        raise InputError(f"{path}: no such file or folder. Accepted: a bag or a table")
    form = load_mapping(mapping) if mapping else default or LogMapping()
    kind = conversion.command_kind(form, mapping, robot)
    joints = form.joints or (list(robot.joints) if robot else None)
    if joints:
        conversion.check_mapping_fits(form, mapping, len(joints), "the robot")
    logged_as = form.logged_as or joints
    try:
        with np.errstate(invalid="ignore", over="ignore"):  # logs may hold any bit pattern
            if not find_info(path) and is_bag(path):
                request = _request(form, robot, logged_as, kind)
                reading = _read_bag(path, replace(request, reference=reference))
            else:
                reading = LogSource(*read_table(path, form, logged_as, robot))
            if reading.log is None:
                return reading
            log = replace(reading.log, joints=tuple(joints or reading.log.joints))
            if not (reading.bag and reading.bag.is_own):  # ours are in SI, with full torques
                conversion.check_mapping_fits(form, mapping, len(log.joints), str(path))
                conversion.apply_mapping(log, form, kind)
                conversion.apply_order(log, form, mapping)
            log = replace(log, origin=_origin(log, form, reading.bag))
    except OSError as error:
        where = error.filename or path
        raise InputError(f"{where}: cannot be read: {error.strerror or error}") from error
    if robot:
        log = conversion.in_robot_order(log, robot, f"{mapping}: 'joints'")
        log = _for_robot(log, reading.bag, robot)
        if reading.bag and reading.received is not None:
            notes = list(log.notes)
            objects = read_objects(reading.bag, robot, log.time, reading.received, notes)
            log = replace(log, objects=objects, notes=tuple(notes))
    return replace(reading, log=log, kind=kind)


def _origin(log: Log, form: LogMapping, bag: BagContents | None) -> Origin:
    if bag and bag.is_own:
        return Origin("recording", form)
    stated = {name for name, signal in form.signals.items() if signal.unit}
    return Origin("bag" if bag else "table", form, log.origin.in_torque | stated)


def _request(
    form: LogMapping, robot: Robot | None, joints: list[str] | None, kind: str | None
) -> TopicSelection:
    base = robot.spec.base if robot and robot.has_free_base else None
    return TopicSelection(
        joints=tuple(joints) if joints else None,
        state_topic=form.topics.state or (robot.spec.state_topic if robot else None),
        command_topic=form.topics.command or (robot.spec.command.topic if robot else None),
        kind=kind,
        receive_time=form.topics.clock == "receive",
        strict=form.topics.state is not None,
        imu_topic=base.imu_topic if base else None,
        odom_topic=base.odom_topic if base and base.state == "odom" else None,
        pose_topics=tuple(o.topic for o in robot.surroundings.objects if o.topic) if robot else (),
    )


def _read_bag(path: Path, request: TopicSelection) -> LogSource:
    bag = scan_bag(path, request.fields)
    try:
        log, received = pair_topics(bag, request)
    except NoJointStatesError as error:
        return LogSource(None, bag.messages, bag, why_no_log=str(error))
    return LogSource(log, bag.messages, bag, received)


def _for_robot(log: Log, bag: BagContents | None, robot: Robot) -> Log:
    if bag is None or not bag.is_own:
        log = conversion.with_imu_at_base(conversion.from_amperes(log, robot), robot)
        return conversion.restore_gravity(without_unfilled_commands(log, robot), robot)
    recorded_on = bag.labels.get(own_format.ROBOT_KEY, robot.spec.name)
    if recorded_on == robot.spec.name:
        return log
    return replace(log, notes=(*log.notes, f"it was recorded on the robot {recorded_on!r}"))
