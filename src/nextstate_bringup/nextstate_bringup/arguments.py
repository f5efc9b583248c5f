"""The arguments of ``nextstate up`` and the launch files, checked before anything starts."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from nextstate.core import extras
from nextstate.core.errors import InputError
from nextstate.robot.cameras import mounts_of
from nextstate.robot.robot import load_robot
from nextstate.sim.engine import ENGINE_NAMES
from nextstate.sim.gaps.gap import load_gap
from nextstate_bringup.graph import LAYOUTS
from nextstate_bringup.plan import DEFAULTS, refuse_unknown
from nextstate_ros.hardware import check_for_hardware
from nextstate_ros.parameters import adapt_mode, start_name, task_name
from nextstate_ros.priority import HIGHEST, cpu_numbers
from nextstate_ros.settings import Settings

_NAMESPACE = re.compile(r"/?([A-Za-z_]\w*(/[A-Za-z_]\w*)*/?)?", re.ASCII)
_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def resolve(target: str, given: Mapping[str, str]) -> tuple[Settings, str]:
    """The nodes' settings, with absolute paths, and the namespace."""
    if target not in DEFAULTS:
        raise InputError(f"target: got '{target}'. Accepted: {', '.join(DEFAULTS)}")
    refuse_unknown(list(given), list(DEFAULTS[target]))
    values = DEFAULTS[target] | dict(given)
    namespace, seed = check_namespace(values["namespace"]), whole_number("seed", values["seed"])
    if not values["robot"]:
        raise InputError("robot: is missing. Accepted: robot:=FILE, or a shipped robot's name")
    robot = load_robot(values["robot"])
    model, record = absolute(values["model"]), absolute(values["record"])
    if model:
        from nextstate.control.model_files import load_model  # with Numba, half a second

        load_model(Path(model), robot)
    if record:
        _check_new_folder(Path(record))
    alarms = f"{record}_alarms" if record else str(_ros_home() / "nextstate_alarms") + namespace
    settings = Settings(str(robot.path), model=model, seed=seed, record=record, alarms=alarms)
    settings = replace(settings, adapt=adapt_mode(values["adapt"]), task=task_name(values["task"]))
    finds = any(each.found_by for each in robot.surroundings.objects)
    settings = replace(settings, cameras=bool(mounts_of(robot)), encoder=finds)
    settings = _with_scheduling(settings, values)
    if target == "hardware":
        check_for_hardware(robot)
        return settings, namespace
    values["engine"] = values["engine"] or robot.source_engine
    load_gap(values["gap"], robot, seed)
    if start_name(values["start"]) == "passive" and not robot.has_free_base:
        raise InputError("start: got 'passive'. Accepted for a fixed base: active")
    return _for_simulation(replace(settings, start=values["start"]), values), namespace


def require_adaptation(adapt: str) -> None:
    """Where no correction is applied, every model tracks like direct."""
    if adapt != "on":
        raise InputError(
            f"adapt: a graph with adapt:={adapt} applies no model, so collect cannot try one. "
            "Accepted: adapt:=on. To train without that, start the graph with record:=DIR and "
            "give the bag to `nextstate train`"
        )


def check_namespace(text: str) -> str:
    """A namespace as ``/a/b``, or empty."""
    if not _NAMESPACE.fullmatch(text) or len(text) > 150:
        raise InputError(
            f"namespace: got '{text}'. Accepted: names of letters, digits and _ that do not "
            "start with a digit, separated by /"
        )
    return f"/{text.strip('/')}".rstrip("/")


def whole_number(name: str, text: str, least: int = 0) -> int:
    """An argument that counts."""
    if not re.fullmatch(r"[0-9]{1,18}", text) or int(text) < least:
        raise InputError(f"{name}: got '{text}'. Accepted: a whole number from {least}")
    return int(text)


def absolute(path: str) -> str:
    """A path that means the same to every node. The shell leaves ``name:=~/path`` unexpanded."""
    return path and os.path.abspath(os.path.expanduser(path))


def _with_scheduling(settings: Settings, values: Mapping[str, str]) -> Settings:
    layout, priority = values["layout"], values["priority"]
    if layout not in LAYOUTS:
        raise InputError(f"layout: got '{layout}'. Accepted: {', '.join(LAYOUTS)}")
    if not re.fullmatch(r"[0-9]{1,2}", priority) or int(priority) > HIGHEST:
        raise InputError(f"priority: got '{priority}'. Accepted: 1 to {HIGHEST}, or 0 for none")
    cpu_numbers(values["cpus"])
    return replace(settings, layout=layout, priority=int(priority), cpus=values["cpus"])


def _for_simulation(settings: Settings, values: Mapping[str, str]) -> Settings:
    engine, gap = values["engine"], values["gap"]
    if engine not in ENGINE_NAMES:
        raise InputError(f"engine: got '{engine}'. Accepted: {', '.join(ENGINE_NAMES)}")
    lockstep, window = (_boolean(name, values[name]) for name in ("lockstep", "window"))
    if window and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise InputError("window: got true, but DISPLAY is not set. Accepted here: false")
    if settings.cameras and find_spec("trimesh") is None:
        raise extras.missing("trimesh", "a simulated camera")
    gap = gap if gap in ("none", "demo") else absolute(gap)
    return replace(
        settings, simulated=True, lockstep=lockstep, engine=engine, gap=gap, window=window
    )


def _boolean(name: str, text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise InputError(f"{name}: got '{text}'. Accepted: true, false")
    return _BOOLEANS[text.lower()]


def _check_new_folder(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"record: {folder} already exists. Accepted: a new or empty folder")
    parent = next(path for path in (folder, *folder.parents) if path.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK | os.X_OK)):
        raise InputError(f"record: cannot create {folder}: {parent} is no writable folder")


def _ros_home() -> Path:
    return Path(absolute(os.environ.get("ROS_HOME") or "~/.ros"))
