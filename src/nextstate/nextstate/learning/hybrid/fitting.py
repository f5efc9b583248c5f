"""From logs to a hybrid twin that holds only the networks that help."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array, rms
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot
from nextstate.sim.engine import Engine, make_engine
from nextstate.sysid.gap.engine_replay import (
    affordable,
    asked_of,
    check_has_commands,
    replay_in,
    split_for_replay,
)
from nextstate.sysid.gap.hybrid.engines import wrap
from nextstate.sysid.gap.hybrid.networks import KINDS, Correction, Kind, tick_inertia, ticks_back
from nextstate.sysid.offline.holdout import excerpt_notes
from nextstate.sysid.offline.windows import Windows

_HELPS = 0.9  # of the held-out error without the network, the most that may be left with it


@dataclass(frozen=True)
class HybridFit:
    """``corrections`` is empty if neither network helped."""

    corrections: list[Correction]
    errors: dict[str, float]  # held-out RMS position error of the "engine" and of each attempt
    horizon: float  # s ahead, at which the errors were taken
    notes: list[str]


def fit_hybrid(
    robot: Robot,
    logs: Sequence[Log],
    engine_name: str = "pybullet",
    seed: int = 0,
    progress: Callable[[str], None] = lambda message: None,
) -> HybridFit:
    """Try each network alone. If one helps, try the other on what is left."""
    check_has_commands(robot, logs)
    split = split_for_replay(logs, robot, robot.spec.command.kind)
    with closing(make_engine(engine_name, robot.without_objects())) as engine:
        from nextstate.learning.hybrid.training import train_correction  # torch is slow to import

        count = affordable(engine, split.held_out)
        some = np.unique(np.arange(count) * len(split.held_out) // count)
        held_out, stretch = split.held_out[some], split.stretch[some]
        rows, labels = _examples(engine, split.fitted.at_most(2 * count))
        networks: dict[str, list[Correction]] = {"engine": []}
        errors = {"engine": _errors(engine, held_out)}

        def attempt(name: str, kind: Kind, first: list[Correction]) -> None:
            progress(f"training the {kind} network" + " on what is left" * len(first))
            left = labels - sum(
                each.torque(rows.reshape(-1, *rows.shape[2:])).reshape(labels.shape)
                for each in first
            )
            networks[name] = [*first, train_correction(kind, rows, left, robot.period, seed)]
            errors[name] = _errors(wrap(engine, networks[name]), held_out)

        for kind in KINDS:
            attempt(kind, kind, [])
        better, other = sorted(KINDS, key=lambda kind: rms(errors[kind]))
        kept = "engine"
        if is_better(errors[better], errors["engine"], stretch):
            attempt("both", other, networks[better])
            kept = "both" if is_better(errors["both"], errors[better], stretch) else better
    scores = {name: rms(each) for name, each in errors.items()}
    return HybridFit(networks[kept], scores, held_out.seconds, excerpt_notes(logs))


def is_better(new: Array, old: Array, stretch: Array) -> bool:
    """Clearly so on the whole, and in more than half of the held-out stretches."""
    wins = [rms(new[stretch == s]) < rms(old[stretch == s]) for s in np.unique(stretch)]
    return bool(rms(new) < _HELPS * rms(old) and np.mean(wins) > 0.5)


def _examples(engine: Engine, windows: Windows) -> tuple[Array, Array]:
    """Each tick's rows (W, H, 5, 3, J), and the torque (W, H, J) that would have met the log."""
    robot = engine.robot
    missed = (windows.velocity - replay_in(engine, windows, one_step=True).velocity)[:, 1:]
    inertia = np.array([[tick_inertia(robot, q) for q in each[1:]] for each in windows.position])
    labels = (inertia @ missed[..., None])[..., 0] / robot.period
    ticks = windows.past.shape[1] + np.arange(windows.steps)
    return asked_of(robot, windows)[:, ticks[:, None] - ticks_back(robot.period)], labels


def _errors(engine: Engine, windows: Windows) -> Array:
    return np.asarray((replay_in(engine, windows).position - windows.position)[:, -1])
