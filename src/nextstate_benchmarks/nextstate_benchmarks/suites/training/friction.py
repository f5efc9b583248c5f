"""The first example: static friction stops PD control short, and randomised tuning cures it."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.core.arrays import Array
from nextstate.rl.simulation.fleet import Fleet
from nextstate.rl.simulation.simulator import Simulator
from nextstate.robot.robot import load_robot
from nextstate_benchmarks.suites import row

TASK = "friction"
MASS, GOAL, SECONDS, STEP = 1.0, 1.0, 20.0, 0.02  # kg, m, s, s
_AT_REST = 1e-6  # m/s
TRAINED_ON = (0.0, 2.0)  # N of friction
_TESTED_ON = (0.0, 1.4, 3.0)
_BOUNDS = np.array([60.0, 20.0, 40.0])  # of the proportional, derivative and integral gains
_CANDIDATES, _ELITE, _ROUNDS, _DRAWS = 48, 8, 6, 8
_WORST = 10.0  # m
_ROBOT = Path(__file__).parent / "shipped" / "slider.yaml"


def run(progress: Callable[[str], None]) -> dict[str, list[Any]]:
    """Two sets of gains by hand, and two that were tuned."""
    progress("friction: tuning gains with and without randomisation")
    gains = {
        "pd": np.array([36.0, 12.0, 0.0]),
        "pid": np.array([36.0, 12.0, 8.0]),
        "tuned_nominal": tune((0.0, 0.0)),
        "tuned_randomised": tune(TRAINED_ON),
    }
    cases = [(method, friction) for method in gains for friction in _TESTED_ON]
    tried = np.array([gains[method] for method, _ in cases]), np.array([f for _, f in cases])
    left, in_mujoco = np.abs(errors(*tried)), np.abs(errors_in_mujoco(*tried))
    metrics = {
        "final_error_m": left[-1],
        "seconds_beyond_1cm": STEP * (left > 0.01).sum(0),
        "final_error_mujoco_m": in_mujoco[-1],
    }
    rows = [
        row(TASK, f"friction_{friction:.1f}", method, metric, values[index])
        for index, (method, friction) in enumerate(cases)
        for metric, values in metrics.items()
    ]
    for method, values in gains.items():
        named = zip(("kp", "kd", "ki"), values, strict=True)
        rows += [row(TASK, "none", method, name, value) for name, value in named]
    note = (
        f"friction: tuned_randomised met frictions from {TRAINED_ON[0]:g} to {TRAINED_ON[1]:g} N, "
        "and tuned_nominal none."
    )
    return {"rows": rows, "notes": [note]}


def errors(gains: Array, frictions: Array) -> Array:
    """The distance left on each tick, shape (ticks, N), under gains (N, 3) and frictions (N,).

    This is the textbook's model: a joint at rest sticks, and a moving one is slowed by as much.
    """

    def step(position: Array, speed: Array, force: Array) -> tuple[Array, Array]:
        at_rest = np.abs(speed) < _AT_REST
        held = np.where(at_rest, np.clip(force, -frictions, frictions), frictions * np.sign(speed))
        speed = speed + STEP * (force - held) / MASS
        return position + STEP * speed, speed

    return _control(gains, step)


def errors_in_mujoco(gains: Array, frictions: Array) -> Array:
    """The same in MuJoCo, whose friction also catches a joint that slows down within a step."""
    with closing(Fleet(Simulator(load_robot(_ROBOT)), ["dry_friction"], len(gains), 0)) as fleet:
        fleet.configure(fleet.everyone, frictions[:, None])

        def step(position: Array, speed: Array, force: Array) -> tuple[Array, Array]:
            fleet.step(force[:, None])
            return fleet.rows[:, 0], fleet.rows[:, 1]

        return _control(gains, step)


def _control(gains: Array, step: Callable[[Array, Array, Array], tuple[Array, Array]]) -> Array:
    (position, speed, summed), (kp, kd, ki), left = np.zeros((3, len(gains))), gains.T, []
    for _ in range(round(SECONDS / STEP)):
        summed = summed + STEP * (GOAL - position)
        force = kp * (GOAL - position) - kd * speed + ki * summed
        position, speed = step(position, speed, force)
        left.append(GOAL - position)
    return np.array(left)


def tune(frictions: tuple[float, float], seed: int = 0) -> Array:
    """The cross-entropy method on the time-weighted error, from gains that know nothing."""
    rng = np.random.default_rng(seed)
    mean, spread = _BOUNDS / 4, _BOUNDS / 3
    draws = _DRAWS if frictions[0] < frictions[1] else 1
    for _ in range(_ROUNDS):
        gains = np.clip(rng.normal(mean, spread, (_CANDIDATES, 3)), 0.0, _BOUNDS)
        met = np.interp((np.arange(draws) + rng.random(draws)) / draws, (0, 1), frictions)
        left = np.abs(errors(np.repeat(gains, draws, axis=0), np.tile(met, _CANDIDATES)))
        costs = np.arange(len(left)) @ np.minimum(left, _WORST)
        elite = gains[np.argsort(costs.reshape(_CANDIDATES, draws).mean(1))[:_ELITE]]
        mean, spread = elite.mean(0), elite.std(0) + 0.03 * _BOUNDS
    return np.asarray(elite[0])
