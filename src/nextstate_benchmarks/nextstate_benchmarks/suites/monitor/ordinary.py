"""The monitor suite's long task: false alarms and stops over hours of ordinary use."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from nextstate.control.model import Model
from nextstate.control.model_files import load_model
from nextstate.core.errors import InputError
from nextstate.core.ticks import DIRECT, EpisodePlan, Layers
from nextstate.learning.calibrate import calibrate
from nextstate.learning.from_logs import train_from_logs
from nextstate.safety.alarm import Alarm
from nextstate.safety.detection.detector import DRIFT
from nextstate.sim.gaps.effects import ThermalDrift
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.harm import notes
from nextstate_benchmarks.suites.harm.cases import SETS, Case
from nextstate_benchmarks.suites.harm.runs import record_logs
from nextstate_benchmarks.suites.monitor.episodes import run_plans
from nextstate_benchmarks.suites.monitor.shifts import ArmedRig, draw_shift, work

TASK = "ordinary_use"
SECONDS = 360.0  # of a shift
_SHIFTS, _QUICK_SHIFTS, _QUICK_SECONDS = 100, 4, 30.0
_HELD_OUT = 35.0  # s, enough for a calibration that may stop the robot


@dataclass(frozen=True)
class Shift:
    """What came of one."""

    set_name: str
    number: int
    robot: str
    planned: float  # s
    method: str  # "model", or "no_model" if none was to be trained or ``train`` refused
    seconds: float  # in control
    false_alarms: list[str]
    drifts: int  # alarms for a drift where the motors do weaken as they warm up
    stop: str | None
    direct_stop: str | None  # of the policy alone on the same shift, tried only after a stop
    refusal: str | None = None  # by the arming test

    @property
    def is_stop_false(self) -> bool:
        """No encoder freezes in a shift, so that reason is false even if direct gets it too."""
        return self.stop is not None and ("frozen" in self.stop or not self.direct_stop)

    def line(self) -> str:
        """For people."""
        parts = [f"{self.number:3} {self.robot} {self.method} {self.seconds:.0f} s"]
        parts += self.false_alarms + ["a true drift"] * self.drifts
        parts += [self.refusal] if self.refusal else []
        if self.stop:
            parts.append(f"stopped: {self.stop} | direct: {self.direct_stop or 'no stop'}")
        return " | ".join(parts)


def run(request: Request) -> dict[str, Any]:
    """Ten hours of the report set."""
    number, seconds = (_QUICK_SHIFTS, _QUICK_SECONDS) if request.quick else (_SHIFTS, SECONDS)
    shifts = []
    for shift in run_shifts(SETS[0], range(number), request.data, seconds, request.results):
        request.progress(shift.line())
        shifts.append(shift)
    cases = [asdict(shift) for shift in shifts]
    return {"rows": summarise(shifts), "cases": cases, "notes": notes(SETS[0], request.data)}


def run_shifts(
    set_name: str, numbers: Iterable[int], data: Path | None, seconds: float, file: Path | None
) -> Iterator[Shift]:
    """In order. What ``file`` holds is not run again, and each new shift is added to it."""
    stored = read_shifts(file, set_name) if file else {}
    for number in numbers:
        case = draw_shift(set_name, number, data)
        if (shift := stored.get(number)) is None:
            shift = _run_shift(case, number, seconds)
            if file:
                _append(file, shift)
        elif (shift.robot, shift.planned) != (case.name, seconds):
            raise InputError(f"{file}: shift {number} had another robot or length. Use a new file")
        yield shift


def summarise(shifts: list[Shift]) -> list[Row]:
    """With a model, with none, and both together."""
    rows = []
    for method in ("no_model", "model", "nextstate"):
        chosen = [shift for shift in shifts if method in (shift.method, "nextstate")]
        if hours := sum(shift.seconds for shift in chosen) / 3600:
            alarms = sum(len(shift.false_alarms) for shift in chosen)
            values = {
                "hours": hours,
                "false_alarms": alarms,
                "false_alarms_per_hour": alarms / hours,
                "drifts_found": sum(shift.drifts for shift in chosen),
                "refused_armings": sum(shift.refusal is not None for shift in chosen),
                "stops": sum(shift.stop is not None for shift in chosen),
                "false_stops": sum(shift.is_stop_false for shift in chosen),
            }
            rows += [row(TASK, "random", method, *item) for item in values.items()]
    return rows


def read_shifts(path: Path, set_name: str) -> dict[int, Shift]:
    """One set's, by number. A line that an interruption cut short is left out."""
    shifts = []
    lines = path.read_text("utf-8", "replace").splitlines() if path.is_file() else []
    for number, line in enumerate(lines, 1):
        try:
            shifts.append(Shift(**json.loads(line)))
        except (ValueError, TypeError) as error:
            if not (isinstance(error, ValueError) and '{"set_name"'.startswith(line[:11])):
                raise InputError(f"{path}: line {number} is no shift of {TASK}") from error
    return {shift.number: shift for shift in shifts if shift.set_name == set_name}


def _append(path: Path, shift: Shift) -> None:
    try:
        was_cut = path.is_file() and path.read_bytes()[-1:] not in (b"", b"\n")
        with path.open("a", encoding="utf-8") as file:
            file.write("\n" * was_cut + json.dumps(asdict(shift)) + "\n")
    except OSError as error:
        raise InputError(f"{path}: cannot write results: {error.strerror}") from error


def _run_shift(case: Case, number: int, seconds: float) -> Shift:
    """Each arm comes twice in a row. Every other has models, and every other of those may stop."""
    model = _train(case, may_stop=number // 4 % 2 == 1) if number // 2 % 2 else None
    worked, alarms, stop, refusal = _work(case, model, seconds, Layers())
    warms_up = any(isinstance(effect, ThermalDrift) for effect in case.gap.effects)
    false = [alarm for alarm in alarms if not (warms_up and alarm.message.startswith(DRIFT))]
    return Shift(
        *(case.set_name, number, case.name, seconds, "model" if model else "no_model", worked),
        false_alarms=[f"at {alarm.stamp:.2f} s: {alarm.message}" for alarm in false],
        drifts=len(alarms) - len(false),
        stop=stop,
        direct_stop=stop and _work(case, None, seconds, DIRECT)[2],
        refusal=refusal,
    )


def _train(case: Case, may_stop: bool) -> Model | None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "model"
        try:
            train_from_logs(case.robot, record_logs(case), folder, 0, lambda message: None)
        except InputError:
            return None
        model = load_model(folder, case.robot)
    if not may_stop:
        return model
    (trial,) = run_plans(case.robot, case.gap, model, [EpisodePlan(case.seed(2), _HELD_OUT)])
    whole = trial.segment[: len(trial.segment.time) - 1]  # the last tick may be the fallback's
    return replace(model, calibration=calibrate(case.robot, model, [whole]))


def _work(
    case: Case, model: Model | None, seconds: float, layers: Layers
) -> tuple[float, list[Alarm], str | None, str | None]:
    """The time in control, the alarms for a change, and the reasons for a stop and a refusal."""
    ticks, alarms = 0, []
    with closing(ArmedRig(case.robot, case.gap)) as rig:
        refusal = rig.arm(case.seed(1), model)
        for step in work(rig, case, seconds, layers):
            ticks += step.mode.in_control
            alarms += [alarm for alarm in rig.monitor.take_alarms() if alarm.kind == "change"]
        stop = None if rig.monitor.mode.in_control else rig.monitor.reason
    return ticks * case.robot.period, alarms, stop, refusal
