"""The physical effects that may be behind a gap, each within plausible bounds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.robot import Robot
from nextstate.sysid.offline import inertias
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.space import body_sizes
from nextstate.sysid.offline.torque_balance import TorqueBalance


@dataclass(frozen=True, eq=False)
class Suspect:
    """A few numbers, each of order one, that change a robot's parameters in one way."""

    name: str
    start: Array
    bounds: tuple[Any, Any]
    apply: Callable[[Parameters, Array], Parameters]
    describe: Callable[[Parameters], str]  # the description with this effect alone


def suspects(robot: Robot, base: Parameters, data: TorqueBalance) -> list[Suspect]:
    """Simplest first. Weak motors and heavy links move a robot alike, and the first is simpler."""
    count, one = len(robot.joints), np.ones(len(robot.joints))
    torque, speed, acceleration = (
        np.sqrt(np.mean(signal[..., 0] ** 2, axis=0)) + 1e-6
        for signal in (data.given(base.batch()), data.velocity, data.acceleration)
    )

    def friction(p: Parameters, x: Array) -> Parameters:
        return replace(p, coulomb=x[:count] * torque, viscous=x[count:] * torque / (speed + 0.02))

    # No rotor outweighs the whole arm by much, however hard its motor works.
    heaviest = 2 * robot.dynamics.mass_matrix(robot.home).diagonal().max()
    rotor = np.minimum(torque / (acceleration + 0.2), heaviest)
    return [
        Suspect(
            "delay",
            np.array([0.2, 0.1]),
            (0.0, [5.0, 2.5]),
            lambda p, x: replace(p, delay=0.05 * x[:1], lag=0.05 * x[1] * one),
            lambda p: f"commands act {1e3 * (p.delay[0] + p.lag[0]):.0f} ms late, any lag included",
        ),
        _payload(robot, base),
        _motors(base),
        Suspect(
            "friction",
            np.r_[base.coulomb / torque, base.viscous * (speed + 0.02) / torque] + 0.05,
            (0.0, np.inf),
            friction,
            lambda p: f"dry {listed(p.coulomb, 'N m')}; viscous {listed(p.viscous, 'N m s/rad')}",
        ),
        Suspect(
            "rotor inertia",
            base.rotor_inertia / rotor + 0.05,
            (0.0, (base.rotor_inertia + heaviest) / rotor),
            lambda p, x: replace(p, rotor_inertia=x * rotor),
            lambda p: listed(p.rotor_inertia, "kg m^2"),
        ),
        Suspect(
            "link masses",
            0 * one,
            (-1.2, 1.2),
            lambda p, x: replace(p, bodies=p.bodies + base.bodies * np.expm1(x)[:, None]),
            lambda p: listed(p.bodies[:, 0] / base.bodies[:, 0], "times the described mass"),
        ),
        _link_inertias(base),
        Suspect(
            "saturation",
            one,
            (0.02, np.inf),
            lambda p, x: replace(p, saturation=x * torque),
            lambda p: listed(p.saturation, "N m at most"),
        ),
        Suspect(
            "torque offset",
            0 * one,
            (-np.inf, np.inf),
            lambda p, x: replace(p, offset=x * torque),
            lambda p: listed(p.offset, "N m"),
        ),
    ]


def _motors(base: Parameters) -> Suspect:
    count = len(base.gain)
    if base.drive == "effort":
        return Suspect(
            "motor gain",
            np.zeros(count),
            (-2.5, 0.8),
            lambda p, x: replace(p, gain=np.exp(x)),
            lambda p: listed(p.gain, "times the commanded torque"),
        )
    return Suspect(
        "servo gains",
        np.zeros(2 * count),
        (-6.0, 6.0),
        lambda p, x: replace(
            p,
            stiffness=base.stiffness * np.exp(x[:count]),
            damping=base.damping * np.exp(x[count:]),
        ),
        lambda p: (
            f"stiffness {listed(p.stiffness, 'N m/rad')}; damping {listed(p.damping, 'N m s/rad')}"
        ),
    )


def _payload(robot: Robot, base: Parameters) -> Suspect:
    body = robot.payload_body
    mass, size = 0.1 * base.bodies[:, 0].sum(), body_sizes(base.bodies)[body]
    centre = base.bodies[body, 1:4] / base.bodies[body, 0]

    def model(p: Parameters, x: Array) -> Parameters:
        bodies = p.bodies.copy()
        load = Inertial(x[0] * mass, centre + x[1:] * size, np.zeros((3, 3)))
        bodies[body] += inertias.from_inertial(load)
        return replace(p, bodies=bodies)

    def describe(found: Parameters) -> str:
        return f"{found.bodies[body, 0] - base.bodies[body, 0]:.3g} kg on {robot.payload_link}"

    bounds = [0, -3, -3, -3], [np.inf, 3, 3, 3]
    return Suspect("payload", np.array([0.5, 0, 0, 0]), bounds, model, describe)


def _link_inertias(base: Parameters) -> Suspect:
    """About the centres of mass. People often give them about the joints by mistake."""
    links = [inertias.to_inertial(body) for body in base.bodies]
    turning = np.array(
        [inertias.from_inertial(Inertial(0.0, np.zeros(3), x.inertia)) for x in links]
    )

    def describe(found: Parameters) -> str:
        added = np.sum((found.bodies - base.bodies) * turning, axis=1)
        return listed(1 + added / np.sum(turning**2, axis=1), "times the described inertia")

    return Suspect(
        "link inertias",
        np.ones(len(links)),
        (0.01, np.inf),
        lambda p, x: replace(p, bodies=p.bodies + (x - 1)[:, None] * turning),
        describe,
    )


def listed(values: Array, unit: str) -> str:
    """What is negligible beside the largest value shows as zero."""
    shown = np.where(np.abs(values) < 1e-3 * np.abs(values).max(), 0.0, values)
    return ", ".join(f"{value:.3g}" for value in shown) + f" {unit}"
