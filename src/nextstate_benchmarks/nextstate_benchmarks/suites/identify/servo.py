"""The real Dynamixel XL330: free simulation of whole logs, against the BAM project's models."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.core.arrays import rms
from nextstate.core.schema import read_json
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.identification import identify
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.replay import replay
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.runs import to_runs
from nextstate.sysid.offline.windows import cut_windows
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.identify import common, mujoco_sysid

_MAPPING = {
    "records": "entries",
    "time": {"column": "timestamp", "unit": "s"},
    "position": "position",
    "command": "goal_position",
    "powered": "torque_enable",
}
_DUTY_PER_RADIAN = 4096 / (2 * math.pi) / (256 * 885)  # for each unit of the firmware's kp
_GRAVITY = 9.81
_METRIC = "position_rms"


@dataclass(frozen=True)
class _Recording:
    raw: Mapping[str, Any]
    log: Log


def xl330(folder: Path, request: Request) -> list[Row]:
    """Each log is held out in turn. The fit gets the others that have the commonest gain.

    A log with another gain is simulated with the stiffness scaled by its header's ``kp``, which
    the published models are told too.
    """
    paths = sorted(folder.glob("raw/*.json"))
    raws = [read_json(path) for path in paths]
    robot = common.robot_of(common.pendulum_urdf(raws[0]["mass"], raws[0]["length"]), "position")
    logs = [common.read_mapped(path, robot, _MAPPING) for path in paths]
    recordings = [_Recording(*pair) for pair in zip(raws, logs, strict=True)]
    gains = [raw["kp"] for raw in raws]
    usual = max(gains, key=gains.count)
    models = {path.stem: read_json(path) for path in sorted(folder.glob("params/xl330/*.json"))}
    folds = []
    for test in recordings[1:2] if request.quick else recordings:
        fitted = [r.log for r in recordings if r is not test and r.raw["kp"] == usual]
        score = partial(_error, robot, test.log, test.raw["kp"] / usual)
        result, seconds = common.timed(partial(identify, robot, fitted))
        figures = {(f"published_{k}", _METRIC): _bam_error(m, test.raw) for k, m in models.items()}
        figures[("nextstate", _METRIC)] = score(result.full.parameters)
        figures[("robot_file", _METRIC)] = score(result.source)
        figures[("nextstate", "cpu_seconds")] = seconds
        if mujoco_sysid.is_installed():
            start = Parameters.described(robot)
            error, took = mujoco_sysid.best_fit(robot, fitted, start, score, request.quick)
            figures |= {("mujoco_sysid", _METRIC): error, ("mujoco_sysid", "cpu_seconds"): took}
        folds.append(figures)
    return [row("xl330", "real", *key, rms([f[key] for f in folds])) for key in folds[0]]


def _error(robot: Robot, log: Log, gain: float, parameters: Parameters) -> float:
    whole = cut_windows(to_runs([log], robot, "position"), log.time[-1])
    scaled = replace(parameters, stiffness=gain * parameters.stiffness, log_stiffness=np.ones(1))
    return rms(replay(RigidBody(robot), scaled, whole).position - whole.position)


def _bam_error(model: Mapping[str, Any], raw: Mapping[str, Any]) -> float:
    """A published model's error, with its angle offset applied in the way that suits it best."""
    offset = model["q_offset"]
    return min(_simulate_bam(model, raw, shift) for shift in (0.0, offset, -offset))


def _simulate_bam(model: Mapping[str, Any], raw: Mapping[str, Any], shift: float) -> float:
    """A voltage-driven motor with a friction budget (Duclusaud, Passault and others, 2024)."""
    entries, weight = raw["entries"], raw["mass"] * _GRAVITY * raw["length"]
    inertia = raw["mass"] * raw["length"] ** 2 + model["armature"]
    angle, speed, errors = entries[0]["position"], 0.0, []
    for entry, following in pairwise(entries):
        step = (following["timestamp"] - entry["timestamp"]) / 5
        for _ in range(5):
            duty = raw["kp"] * _DUTY_PER_RADIAN * (entry["goal_position"] - angle)
            volts = raw["vin"] * min(max(duty, -1.0), 1.0) - model["kt"] * speed
            motor = model["kt"] * volts / model["R"] * entry["torque_enable"]
            outside = -weight * math.sin(angle + shift)
            free = speed + step * (motor + outside) / inertia
            budget = _bam_friction(model, motor, outside, speed) * step / inertia
            speed = free - min(max(free, -budget), budget)
            angle += step * speed
        errors.append(angle - following["position"])
    return rms(errors)


def _bam_friction(model: Mapping[str, Any], motor: float, outside: float, speed: float) -> float:
    friction = model["friction_base"] + model["friction_viscous"] * abs(speed)
    if "dtheta_stribeck" not in model:
        return float(friction)

    def load(kind: str) -> float:
        return float(
            abs(
                outside * model[f"load_friction_external{kind}"]
                - motor * model[f"load_friction_motor{kind}"]
            )
        )

    at_rest = model["friction_stribeck"] + load("_stribeck")
    if motor * outside < 0:
        weaker = "external" if abs(outside) < abs(motor) else "motor"
        at_rest += model[f"load_friction_{weaker}_quad"] * min(motor**2, outside**2)
    fading = math.exp(-(abs(speed / model["dtheta_stribeck"]) ** model["alpha"]))
    return float(friction + load("") + fading * at_rest)
