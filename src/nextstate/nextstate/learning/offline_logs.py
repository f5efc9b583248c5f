"""Reading and auditing logs for ``identify``, ``gap`` and ``hybrid``."""

from collections.abc import Sequence
from pathlib import Path

from nextstate.learning.logged_base import with_estimated_base
from nextstate.logs.log import Log
from nextstate.logs.reading import read_log
from nextstate.robot.robot import Robot
from nextstate.sysid.audit.auditing import causes_and_mends, refuse_wrong_logs
from nextstate.sysid.offline.floor_fit import NoBaseError, as_supported
from nextstate.sysid.offline.support import freed, held


def read_logs(paths: Sequence[Path], robot: Robot, mapping: Path | None) -> list[Log]:
    """With the base of a floating robot, where they show it."""
    free = freed(robot)
    return [with_estimated_base(read_log(p, free, mapping, reference=False), free) for p in paths]


def audited_robot(robot: Robot, logs: Sequence[Log]) -> Robot:
    """The robot as the logs show it, hanging or on the floor. Wrong logs are refused."""
    try:
        supported = as_supported(robot, logs)
    except NoBaseError:
        # A wrong unit, sign or order looks like a load on the legs too.
        refuse_wrong_logs(held(robot), [x for x in logs if causes_and_mends(held(robot), x)[1]])
        raise
    refuse_wrong_logs(supported, logs)
    return supported
