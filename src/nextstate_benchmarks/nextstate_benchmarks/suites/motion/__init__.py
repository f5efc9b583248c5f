"""A user's own motion, in one process. docs/results.md has the method."""

from collections.abc import Iterator
from statistics import median
from typing import Any

from nextstate.core.ticks import DIRECT, Layers
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.harm.cases import draw_case, is_walker
from nextstate_benchmarks.suites.motion.following import planned_error, tuned_pid_error
from nextstate_benchmarks.suites.motion.picking import HANDS, pick_and_place

TASKS = ("pid", "pick")
_FIRST_SEED = 1000  # those below were used in development
_WEIGHED, _REHEARSALS = 10, 2  # tries; empty runs before each


def run(request: Request) -> dict[str, Any]:
    """Both tasks."""
    tasks = {"pid": _beside_pid, "pick": _pick}
    rows = [each for name in TASKS if request.wants(name) for each in tasks[name](request)]
    return {"rows": rows, "notes": [] if request.data else ["Some arms need --data."]}


def _beside_pid(request: Request) -> Iterator[Row]:
    numbers = [
        n for n in range(2 if request.quick else 75) if not is_walker("report", n, request.data)
    ]
    cases = [draw_case("report", number, request.data) for number in numbers]
    pairs = []
    for case in (each for each in cases if each.robot.servo.is_identity):
        pairs.append((planned_error(case), tuned_pid_error(case)))
        request.progress(
            f"{case.number} {case.name}: {1e3 * pairs[-1][0]:.2f} and {1e3 * pairs[-1][1]:.2f} mrad"
        )
    for method, errors in zip(("nextstate", "tuned_pid"), zip(*pairs, strict=True), strict=True):
        yield row("pid", "harm", method, "median_rms", median(errors))
    yield row("pid", "harm", "nextstate", "median_ratio", median(a / b for a, b in pairs))
    yield row("pid", "harm", "nextstate", "worse", sum(a > b for a, b in pairs))
    yield row("pid", "harm", "nextstate", "cases", len(pairs))


def _pick(request: Request) -> Iterator[Row]:
    seeds = range(_FIRST_SEED, _FIRST_SEED + (1 if request.quick else 20))
    for hand in (each for each in HANDS if each.arm.is_at_hand(request.data)):
        for method, layers in (("direct", DIRECT), ("nextstate", Layers())):
            tries = [pick_and_place(hand, layers, seed, request.data) for seed in seeds]
            figures = {
                "placed": sum(each.is_placed for each in tries),
                "median_miss": median(each.miss for each in tries),
                "most_grip_share": max(each.grip for each in tries),
                "most_impact_share": max(each.impact for each in tries),
            }
            if layers.any:
                shares = [
                    pick_and_place(hand, layers, seed, request.data, _REHEARSALS).weighed
                    for seed in seeds[:_WEIGHED]
                ]
                figures["median_weighed_share"] = median(shares)
                figures["median_weighing_error"] = median(abs(each - 1) for each in shares)
            yield from (row("pick", hand.arm.name, method, *each) for each in figures.items())
