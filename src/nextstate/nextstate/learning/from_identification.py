"""``identify``'s fit, with the causes of the gap and what makes its folder a ``--model``."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from nextstate.control.model import Model
from nextstate.control.model_files import save_model
from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.learning.from_logs import model_from_logs
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot
from nextstate.sysid.gap.causes import causes_in
from nextstate.sysid.gap.fitted_causes import rank_causes
from nextstate.sysid.offline.identification import Identification, identify
from nextstate.sysid.offline.runs import choose_drive
from nextstate.sysid.offline.support import is_legged

_SHOWN = (
    "delay_s",
    "lag_s",
    "network",
    "layers",
    "expected_tracking_rms",
    "expected_walking",
    "warnings",
)


def identify_with_model(
    robot: Robot,
    supported: Robot,
    logs: Sequence[Log],
    gears: Array | None,
    folder: Path,
    progress: Callable[[str], None],
) -> tuple[Identification, dict[str, Any]]:
    """The fit, and its summary's ``model``, ``why_no_model`` and ``causes``.

    An arm's fit starts from its model and its causes. A legged robot's come from its fit.
    ``supported`` is the robot as the logs show it.
    """
    if not is_legged(robot):
        model, about = write_inverse_model(robot, logs, folder, progress)
        progress("looking for the causes of the gap")
        causes = causes_in(robot, logs)
        load = next((each["load"] for each in causes if "load" in each), None)
        return identify(robot, logs, gears, progress, model, load), about | {"causes": causes}
    result = identify(supported, logs, gears, progress)
    about = write_inverse_model(robot, logs, folder, progress, result)[1]
    progress("looking for the causes of the gap")
    models = result.full.space.start, result.full.parameters
    verdict, rows = rank_causes(supported, *models, result.held_out)
    causes = [row for row in rows if row["size"] and verdict not in ("none", "unexplained")]
    return result, about | {"causes": causes}


def write_inverse_model(
    robot: Robot,
    logs: Sequence[Log],
    folder: Path,
    progress: Callable[[str], None],
    found: Identification | None = None,
) -> tuple[Model | None, dict[str, Any]]:
    """Train as ``train`` does. Also returns the summary's ``model`` and ``why_no_model``."""
    kind = robot.spec.command.kind
    if choose_drive(logs, robot) != kind:
        why = f"measured effort does not show how the servos answer {kind} commands. Log those too"
        return None, {"model": None, "why_no_model": why}
    if found and found.robot.has_free_base and not robot.has_free_base:
        return None, {"model": None, "why_no_model": "the robot file has no policy that walks"}
    try:
        model, summary = model_from_logs(robot, logs, 0, progress, found)
    except InputError as error:  # a free swing, say, still makes a simulator
        return None, {"model": None, "why_no_model": str(error)}
    save_model(model, robot, scratch := folder / "model")
    for file in list(scratch.iterdir()):
        file.rename(folder / file.name)
    scratch.rmdir()
    return model, {"model": {k: summary[k] for k in _SHOWN if k in summary}, "why_no_model": None}
