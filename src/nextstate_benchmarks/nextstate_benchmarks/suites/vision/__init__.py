"""``bench vision``: models trained on renders, scored on real photographs.

The method was tuned on the duck, and mended after a study of its failures on the others.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nextstate.core.errors import InputError
from nextstate.vision_training.recipe import Recipe
from nextstate.vision_training.trainer import use_cores
from nextstate_benchmarks.suites import Request, row
from nextstate_benchmarks.suites.vision.comparison import ALL_METHODS, RANDOMISED, Comparison
from nextstate_benchmarks.suites.vision.photographs import LINEMOD, read_cases
from nextstate_benchmarks.suites.vision.scoring import change, summarise

TASKS = tuple(LINEMOD)
RESUMES = True
_QUICK = Recipe(steps=300, align_steps=25, rotations=8000)


def run(request: Request) -> dict[str, Any]:
    """With ``vision train``'s defaults. A quick run trains briefly, and for one object."""
    use_cores()
    return compare(request, _QUICK if request.quick else Recipe(), ALL_METHODS)


def compare(request: Request, recipe: Recipe, methods: Sequence[str]) -> dict[str, Any]:
    """``changes`` holds each method's difference from randomisation alone."""
    if request.data is None:
        raise InputError("the suite 'vision' needs photographs. Give their folder as --data")
    cases = [case for case in read_cases(request.data) if request.wants(case.name)]
    if not cases:
        raise InputError(
            f"--data: {request.data} has no mesh and labels of {request.task or 'any object'}"
        )
    rows, changes, by_frame = [], {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        kept = request.results or Path(scratch)
        kept.mkdir(parents=True, exist_ok=True)
        for case in cases[:1] if request.quick else cases:
            results = dict(Comparison(case, recipe, kept, request.progress).run(methods))
            seen = {file.name for file in case.unlabelled}
            held_out = {
                m: [f for f in frames if f["file"] not in seen] for m, frames in results.items()
            }
            for method, frames in results.items():
                sets = {"held-out photographs": held_out[method]}
                if len(frames) > len(held_out[method]):
                    sets = {"all photographs": frames} | sets
                for name, scored in sets.items():
                    rows += [
                        row(case.name, name, method, *each) for each in summarise(scored).items()
                    ]
            if RANDOMISED in results:
                changes[case.name] = {
                    m: change(f, held_out[RANDOMISED]) for m, f in held_out.items()
                }
            by_frame[case.name] = results
    notes = [
        f"Trained for {recipe.steps} steps, and aligned for {recipe.align_steps} more on every "
        "other photograph. Objects at least 70 % visible are scored, and a miss counts as 100 %."
    ]
    return {"rows": rows, "notes": notes, "changes": changes, "frames": by_frame}
