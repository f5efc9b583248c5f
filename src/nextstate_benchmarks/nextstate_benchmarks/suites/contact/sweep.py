"""Where the shipped peg policy stops working: other clearances, and holes that are farther off."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml

from nextstate.core.arrays import Array
from nextstate.core.ticks import Layers
from nextstate.report import page
from nextstate.robot.robot import Robot, load_robot
from nextstate_benchmarks.suites import Request, Row, row
from nextstate_benchmarks.suites.contact.peg import figures
from nextstate_benchmarks.suites.contact.peg_trials import Contender, attempts, model_of
from nextstate_benchmarks.suites.contact.setting import FIRST_SCORED_SEED

_HOLE = 20.5  # mm
_CLEARANCES, _ERRORS = (0.1, 0.25, 0.5), (0.0, 2.0, 3.0, 4.0, 5.0)  # mm


def run(request: Request) -> Iterator[Row]:
    """One worn arm with one model. The policy is not trained anew."""
    robot, arm, trials = load_robot("peg"), FIRST_SCORED_SEED, 2 if request.quick else 5
    clearances, errors = (
        (_CLEARANCES[::2], _ERRORS[1::3]) if request.quick else (_CLEARANCES, _ERRORS)
    )
    model, rates = model_of(robot, arm), np.zeros((len(clearances), len(errors)))
    with TemporaryDirectory() as folder:
        for i, clearance in enumerate(clearances):
            contender = Contender(_with_peg(robot, clearance, Path(folder)), Layers(), model)
            for j, error in enumerate(errors):
                found = figures(attempts(contender, arm, range(arm, arm + trials), error / 1e3))
                case, rates[i, j] = (
                    f"{clearance:g} mm clear, {error:g} mm off",
                    found["success_rate"],
                )
                request.progress(f"sweep: {case}: {rates[i, j]:.0%}")
                for metric in ("success_rate", "peak_force"):
                    yield row("sweep", case, "nextstate", metric, found[metric])
    if not request.quick:
        path = next(path for n in count(1) if not (path := Path(f"sweep-{n}.png")).exists())
        _plot(path, rates, trials)
        request.progress(f"sweep: wrote {path}")


def _with_peg(robot: Robot, clearance: float, folder: Path) -> Robot:
    scene = robot.surroundings.model_dump(mode="json", exclude_unset=True)
    scene["tool"]["parts"][0]["box"][:2] = [(_HOLE - clearance) / 1e3] * 2
    (file := folder / f"{clearance}.yaml").write_text(yaml.safe_dump(scene))
    return robot.in_scene(file)


def _plot(path: Path, rates: Array, trials: int) -> None:
    figure = page.new_figure(6.0, 3.2)
    axes = figure.subplots()
    axes.imshow(rates, cmap="Blues", vmin=0, vmax=1, origin="lower", aspect="auto")
    for (i, j), rate in np.ndenumerate(rates):
        colour = "white" if rate > 0.5 else "black"
        axes.text(j, i, f"{round(rate * trials)}", ha="center", va="center", color=colour)
    axes.set_xticks(range(len(_ERRORS)), [f"{each:g}" for each in _ERRORS])
    axes.set_yticks(range(len(_CLEARANCES)), [f"{each:g}" for each in _CLEARANCES])
    axes.set(xlabel="error of the hole's position (mm)", ylabel="clearance (mm)")
    axes.set_title(f"Insertions in {trials} trials")
    axes.grid(visible=False)
    figure.savefig(path, dpi=110)
