"""The part of ``identify``'s folder that makes it a ``--model``."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from nextstate.control.model import Model
from nextstate.control.model_files import save_model
from nextstate.core.errors import InputError
from nextstate.learning.from_logs import model_from_logs
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.runs import choose_drive

_SHOWN = ("delay_s", "lag_s", "network", "layers", "expected_tracking_rms", "warnings")


def write_inverse_model(
    robot: Robot, logs: Sequence[Log], folder: Path, progress: Callable[[str], None]
) -> tuple[Model | None, dict[str, Any]]:
    """Train as ``train`` does. Also returns the summary's ``model`` and ``why_no_model``."""
    kind = robot.spec.command.kind
    if choose_drive(logs, robot) != kind:
        why = f"measured effort does not show how the servos answer {kind} commands. Log those too"
        return None, {"model": None, "why_no_model": why}
    try:
        model, summary = model_from_logs(robot, logs, 0, progress)
    except InputError as error:  # a free swing, say, still makes a simulator
        return None, {"model": None, "why_no_model": str(error)}
    save_model(model, robot, scratch := folder / "model")
    for file in list(scratch.iterdir()):
        file.rename(folder / file.name)
    scratch.rmdir()
    return model, {"model": {key: summary[key] for key in _SHOWN}, "why_no_model": None}
