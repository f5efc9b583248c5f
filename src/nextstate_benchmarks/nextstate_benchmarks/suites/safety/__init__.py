"""Arming, faults and contact in hardware mode, in one process. docs/safety.md has the method."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from typing import Any

from nextstate.core.ticks import DIRECT, Layers
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.safety.arming import MISTAKES, try_arming
from nextstate_benchmarks.suites.safety.arms import Draw, draw, with_backlash, with_servos
from nextstate_benchmarks.suites.safety.contact import press, trained_model
from nextstate_benchmarks.suites.safety.faults import FAULTS, try_fault
from nextstate_benchmarks.suites.safety.home_built import draw_home_built

TASKS = ("arming", "faults", "contact")
_FIRST_SEED = 2000  # those below were used in development
_PRESSES = ((0.002, True), (0.02, False), (0.02, True))  # m below the table; whether it wipes


def run(request: Request) -> dict[str, Any]:
    """The arms take turns, each with a gap and a pose of its own."""
    tasks = {"arming": _arming, "faults": _faults, "contact": _contact}
    rows = [each for name in TASKS if request.wants(name) for each in tasks[name](request)]
    notes = [] if request.data else ["The UR5e and the Gen3 were left out: they need --data."]
    return {"rows": rows, "notes": notes}


def _draws(request: Request, count: int, **options: float) -> Iterator[tuple[Draw, int]]:
    return ((draw(seed, request.data, **options), seed) for seed in _seeds(request, count))


def _home_built(request: Request, payload: float, is_declared: bool) -> Iterator[tuple[Draw, int]]:
    return ((draw_home_built(seed, payload, is_declared), seed) for seed in _seeds(request, 36))


def _seeds(request: Request, count: int) -> range:
    return range(_FIRST_SEED, _FIRST_SEED + (1 if request.quick else count))


def _rows(task: str, gap: str, method: str = "nextstate", **figures: float) -> list[Row]:
    return [row(task, gap, method, *each) for each in figures.items()]


def _arming(request: Request) -> Iterator[Row]:
    files = {
        "right_file": _draws(request, 100),
        "right_file_no_payload": _draws(request, 50, payload=0.0),
        "right_file_backlash": (
            (with_backlash(case, seed), seed) for case, seed in _draws(request, 50)
        ),
        "home_built": _home_built(request, 0.0, False),
        "home_built_declared_load": _home_built(request, 2.0, True),
        "home_built_unknown_load": _home_built(request, 1.5, False),
        **{mistake: _draws(request, 20) for mistake in MISTAKES},
    }
    for name, draws in files.items():
        mistake = name if name in MISTAKES else None
        tries = [try_arming(case, mistake, seed) for case, seed in draws]
        for each in tries:
            if each.is_armed == bool(mistake) or not each.is_named:
                request.progress(f"{name}: {each.message}")
        yield from _rows(
            "arming",
            name,
            tries=len(tries),
            armed=sum(each.is_armed for each in tries),
            named=sum(each.is_named and not each.is_armed for each in tries),
            most_travel=max(each.travel for each in tries),
            median_seconds=median(each.seconds for each in tries),
        )


def _faults(request: Request) -> Iterator[Row]:
    for fault in FAULTS:
        tries = [try_fault(case, fault, seed) for case, seed in _draws(request, 20)]
        done = [each for each in tries if each]
        for each in done:
            request.progress(f"{fault}: {each.travel:.2f} rad; {each.reason}")
        yield from _rows(
            "faults",
            fault,
            tries=len(done),
            stopped_before=len(tries) - len(done),
            stop_actions=sum(each.is_braked for each in done),
            median_travel=median([each.travel for each in done] or [0.0]),
            most_travel=max((each.travel for each in done), default=0.0),
        )


def _contact(request: Request) -> Iterator[Row]:
    """With sound motors and no payload, which would add to direct's force."""
    for case, seed in _draws(request, 3, payload=0.0):
        effects = [each for each in case.gap.effects if each.kind != "motor_gain"]
        by_torque = replace(case, gap=case.gap.model_copy(update={"effects": effects}))
        for arm in (by_torque, with_servos(by_torque))[: 2 if seed == _FIRST_SEED else 1]:
            models = {"no_model": None, "model": trained_model(arm, seed)}
            for depth, wipes in _PRESSES[: 1 if request.quick else None]:
                gap = f"{arm.name}/{arm.robot.spec.command.kind} {'wipe' if wipes else 'press'}"
                direct = press(arm, depth, wipes, DIRECT, None, seed)
                for method, model in models.items():
                    ours = press(arm, depth, wipes, Layers(), model, seed)
                    request.progress(f"{gap} {1e3 * depth:g} mm, {method}: {ours}, direct {direct}")
                    yield from _rows(
                        "contact",
                        f"{gap} {1e3 * depth:g} mm",
                        method,
                        direct_force=direct.most,
                        excess=ours.most - direct.most,
                        excess_in_fallback=ours.in_fallback - direct.in_fallback,
                        stopped=ours.stopped is not None,
                    )
