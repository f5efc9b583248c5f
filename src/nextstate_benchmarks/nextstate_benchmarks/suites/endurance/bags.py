"""Opening every bag that a run has left behind."""

from pathlib import Path

import numpy as np
from rosbags.highlevel import AnyReader

from nextstate.logs.log import Log
from nextstate.logs.reading import read_log
from nextstate.robot.robot import Robot


def open_bags(record: Path, robot: Robot, remarks: list[str]) -> dict[str, float]:
    """Read the run's bags and the alarms'. Each one that does not open adds a remark."""
    alarms = record.with_name(f"{record.name}_alarms")
    parts = set(record.parent.glob(f"{record.name}*")) - {alarms}
    bags = sorted([*parts, *alarms.glob("*")])
    unreadable, ticks, errors = 0, 0, [np.empty(0)]
    for bag in bags:
        try:
            log = _read(bag, robot)
        except Exception as error:  # whatever it is, the bag does not open
            unreadable += 1
            remarks.append(f"{bag.name}: {error}")
            continue
        if bag in parts and log.reference is not None:
            ticks += len(np.unique(log.time))
            errors.append(np.sqrt(((log.reference - log.position)[log.in_control] ** 2).mean(1)))
    known = np.concatenate(errors)
    figures = {"bags": len(bags), "bags_unreadable": unreadable, "ticks_recorded": ticks}
    return figures | ({"median_tracking_error": float(np.nanmedian(known))} if len(known) else {})


def _read(bag: Path, robot: Robot) -> Log:
    """A bag that was closed has to open in another library too."""
    if (bag / "metadata.yaml").exists():
        with AnyReader([bag]) as reader:
            next(reader.messages())
    return read_log(bag, robot)
