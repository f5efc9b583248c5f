"""What the tasks of ``bench identify`` share."""

import json
import tempfile
import time
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from nextstate.logs.log import Log
from nextstate.logs.reading import read_log
from nextstate.robot.description.description import load_description
from nextstate.robot.drafting.robot_file import draft_robot_file
from nextstate.robot.robot import Robot
from nextstate.robot.spec.robot import CommandKind

T = TypeVar("T")


def robot_of(urdf: str, kind: CommandKind = "effort") -> Robot:
    """The robot that ``nextstate init`` makes of a URDF's text, with nothing set by hand."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "robot.urdf"
        path.write_text(urdf, encoding="utf-8")
        draft = draft_robot_file(str(path), path.with_suffix(".yaml"), kind=kind)
        return Robot(draft.spec, load_description(path), path)


def pendulum_urdf(mass: float, length: float) -> str:
    """A small weight on a weightless arm, hanging down at zero."""
    moments = " ".join(f'i{axes}="{1e-4 * mass}"' for axes in ("xx", "yy", "zz"))
    return f"""<robot name="pendulum"><link name="base"/>
      <link name="arm"><inertial><origin xyz="0 0 {-length}"/><mass value="{mass}"/>
        <inertia {moments} ixy="0" ixz="0" iyz="0"/></inertial></link>
      <joint name="joint" type="continuous">
        <parent link="base"/><child link="arm"/><axis xyz="1 0 0"/></joint></robot>"""


def read_mapped(path: Path, robot: Robot, mapping: dict[str, Any]) -> Log:
    """Read a log through a mapping that is given as data."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "mapping.yaml"
        file.write_text(json.dumps(mapping))
        return read_log(path, robot, file)


def between(log: Log, start: float, end: float) -> Log:
    """The part of a log between two times since its beginning."""
    kept = (log.time - log.time[0] >= start) & (log.time - log.time[0] < end)
    signals = {field.name: getattr(log, field.name) for field in fields(log)}
    cut: dict[str, Any] = {k: v[kept] for k, v in signals.items() if isinstance(v, np.ndarray)}
    return replace(log, **cut)


def timed(work: Callable[[], T]) -> tuple[T, float]:
    """A result with the processor time that it took, in s, summed over threads."""
    began = time.process_time()
    return work(), time.process_time() - began
