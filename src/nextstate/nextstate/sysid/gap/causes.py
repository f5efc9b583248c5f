"""The likeliest cause of a gap: fit each suspect alone, and see how much of it goes away."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize

from nextstate.core.arrays import Array, rms
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.robot import Robot
from nextstate.sysid.offline import inertias
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.replay import replay, replay_changes
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.space import body_sizes
from nextstate.sysid.offline.torque_balance import TorqueBalance
from nextstate.sysid.offline.windows import Windows

_WINDOWS, _EVALUATIONS, _NUDGE = 24, 8, 1e-5
_AS_GOOD, _ALIKE = 1.15, 0.002  # errors tie within this factor, plus this share of the travel
_TINY, _SMALL = 0.01, 0.04  # of the travel: no gap; and none unless a suspect removes half
_EXPLAINS = 0.2  # of the error, the least that a cause has to remove


@dataclass(frozen=True)
class _Suspect:
    """A few numbers, each of order one, that change the description in one way."""

    name: str
    start: Array
    bounds: tuple[Any, Any]
    model: Callable[[Array], Parameters]
    describe: Callable[[Parameters], str]


def find_causes(
    robot: Robot, described: Parameters, fitted: Windows, held_out: Windows
) -> tuple[str, list[dict[str, Any]]]:
    """The verdict, and every suspect with the share of the held-out error that it removes."""
    rigid, fitted = RigidBody(robot), fitted.at_most(_WINDOWS)

    def error(parameters: Parameters) -> float:
        return rms((replay(rigid, parameters, held_out).position - held_out.position)[:, -1])

    before = error(described) + 1e-12
    causes: list[dict[str, Any]] = []
    for suspect in _suspects(robot, described, TorqueBalance(rigid, fitted)):
        found = _fit(rigid, suspect, fitted)
        removes = 1 - error(found) / before
        causes.append({"cause": suspect.name, "removes": removes, "fit": suspect.describe(found)})
    best = max(cause["removes"] for cause in causes)
    travel = rms(held_out.position[:, -1] - held_out.position[:, 0])
    enough = 1 - _AS_GOOD * (1 - best) - min(_ALIKE * travel / before, 0.05)
    for cause in causes:
        cause["among_best"] = cause["removes"] >= min(max(enough, best / _AS_GOOD), best)
    ranked = sorted(causes, key=lambda cause: -cause["removes"])
    if before < (_SMALL if best < 0.5 else _TINY) * travel:
        return "none", ranked
    if best < _EXPLAINS:
        return "unexplained", ranked
    return next(cause["cause"] for cause in causes if cause["among_best"]), ranked


def _fit(rigid: RigidBody, suspect: _Suspect, windows: Windows) -> Parameters:
    steps = sorted({(windows.steps + 1) // 2, windows.steps})

    def errors(x: Array) -> Array:
        return (replay(rigid, suspect.model(x), windows).position - windows.position)[:, steps]

    unit = rms(errors(suspect.start)) + 1e-12

    def slopes(x: Array) -> Array:
        model = suspect.model(x)
        moved = np.array([suspect.model(x + nudge).vector() for nudge in _NUDGE * np.eye(len(x))])
        moves = replay_changes(rigid, model, (moved - model.vector()).T, windows, steps)[1]
        return np.nan_to_num(moves).reshape(-1, len(x)) / (_NUDGE * unit)

    found = optimize.least_squares(
        lambda x: errors(x).ravel() / unit,
        suspect.start,
        slopes,
        suspect.bounds,
        ftol=0.02,
        max_nfev=_EVALUATIONS,
    )
    return suspect.model(found.x)


def _suspects(robot: Robot, base: Parameters, data: TorqueBalance) -> list[_Suspect]:
    """Simplest first. Weak motors and heavy links move a robot alike, and the first is simpler."""
    count, one = len(robot.joints), np.ones(len(robot.joints))
    torque, speed, acceleration = (
        np.sqrt(np.mean(signal[..., 0] ** 2, axis=0)) + 1e-6
        for signal in (data.given(base.batch()), data.velocity, data.acceleration)
    )

    def friction(x: Array) -> Parameters:
        return replace(
            base, coulomb=x[:count] * torque, viscous=x[count:] * torque / (speed + 0.02)
        )

    rotor = torque / (acceleration + 0.2)
    return [
        _Suspect(
            "delay",
            np.array([0.2, 0.1]),
            (0.0, [5.0, 2.5]),
            lambda x: replace(base, delay=0.05 * x[:1], lag=0.05 * x[1] * one),
            lambda p: f"commands act {1e3 * (p.delay[0] + p.lag[0]):.0f} ms late, any lag included",
        ),
        _payload(robot, base),
        _motors(base),
        _Suspect(
            "friction",
            np.r_[base.coulomb / torque, base.viscous * (speed + 0.02) / torque] + 0.05,
            (0.0, np.inf),
            friction,
            lambda p: f"dry {_listed(p.coulomb, 'N m')}; viscous {_listed(p.viscous, 'N m s/rad')}",
        ),
        _Suspect(
            "rotor inertia",
            base.rotor_inertia / rotor + 0.05,
            (0.0, np.inf),
            lambda x: replace(base, rotor_inertia=x * rotor),
            lambda p: _listed(p.rotor_inertia, "kg m^2"),
        ),
        _Suspect(
            "link masses",
            0 * one,
            (-3.0, 3.0),
            lambda x: replace(base, bodies=base.bodies * np.exp(x)[:, None]),
            lambda p: _listed(p.bodies[:, 0] / base.bodies[:, 0], "times the described mass"),
        ),
        _link_inertias(base),
        _Suspect(
            "saturation",
            one,
            (0.02, np.inf),
            lambda x: replace(base, saturation=x * torque),
            lambda p: _listed(p.saturation, "N m at most"),
        ),
        _Suspect(
            "torque offset",
            0 * one,
            (-np.inf, np.inf),
            lambda x: replace(base, offset=x * torque),
            lambda p: _listed(p.offset, "N m"),
        ),
    ]


def _motors(base: Parameters) -> _Suspect:
    count = len(base.gain)
    if base.drive == "effort":
        return _Suspect(
            "motor gain",
            np.zeros(count),
            (-4.0, 4.0),
            lambda x: replace(base, gain=np.exp(x)),
            lambda p: _listed(p.gain, "times the commanded torque"),
        )
    return _Suspect(
        "servo gains",
        np.zeros(2 * count),
        (-6.0, 6.0),
        lambda x: replace(
            base,
            stiffness=base.stiffness * np.exp(x[:count]),
            damping=base.damping * np.exp(x[count:]),
        ),
        lambda p: (
            f"stiffness {_listed(p.stiffness, 'N m/rad')}; "
            f"damping {_listed(p.damping, 'N m s/rad')}"
        ),
    )


def _payload(robot: Robot, base: Parameters) -> _Suspect:
    body = robot.payload_body
    mass, size = 0.1 * base.bodies[:, 0].sum(), body_sizes(base.bodies)[body]
    centre = base.bodies[body, 1:4] / base.bodies[body, 0]

    def model(x: Array) -> Parameters:
        bodies = base.bodies.copy()
        load = Inertial(x[0] * mass, centre + x[1:] * size, np.zeros((3, 3)))
        bodies[body] += inertias.from_inertial(load)
        return replace(base, bodies=bodies)

    def describe(found: Parameters) -> str:
        return f"{found.bodies[body, 0] - base.bodies[body, 0]:.3g} kg on {robot.payload_link}"

    bounds = [0, -3, -3, -3], [np.inf, 3, 3, 3]
    return _Suspect("payload", np.array([0.5, 0, 0, 0]), bounds, model, describe)


def _link_inertias(base: Parameters) -> _Suspect:
    """About the centres of mass. People often give them about the joints by mistake."""
    links = [inertias.to_inertial(body) for body in base.bodies]
    turning = np.array(
        [inertias.from_inertial(Inertial(0.0, np.zeros(3), x.inertia)) for x in links]
    )

    def describe(found: Parameters) -> str:
        added = np.sum((found.bodies - base.bodies) * turning, axis=1)
        return _listed(1 + added / np.sum(turning**2, axis=1), "times the described inertia")

    return _Suspect(
        "link inertias",
        np.ones(len(links)),
        (0.01, np.inf),
        lambda x: replace(base, bodies=base.bodies + (x - 1)[:, None] * turning),
        describe,
    )


def _listed(values: Array, unit: str) -> str:
    """What is negligible beside the largest value shows as zero."""
    shown = np.where(np.abs(values) < 1e-3 * np.abs(values).max(), 0.0, values)
    return ", ".join(f"{value:.3g}" for value in shown) + f" {unit}"
