"""The ways in which identification lets a floating robot differ from its description."""

import math

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot
from nextstate.sim.engine import BodyChanges, Load, MassChange
from nextstate.sim.floating.terms import DRY, GRAVITY, MOMENT, PAIRS, PAYLOAD, ROTOR, VISCOUS

_GRAVITY = 9.81  # m/s^2


class BodyParameters:
    """All are zero for the description. Those named ``log_`` are logarithms of a factor.

    A slope is not among them. Other contacts pass for one, and leaning against that trips a robot.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        scene = robot.scene
        axes = "xz" if scene.planar else "xyz"
        size = 0.2 * scene.height  # m
        self._furthest = 3 * size  # m, of a light load from the carrier's centre
        priors = {
            "log_motor_gain": 0.3,
            # On Earth a tether or a load could pass for it, and would change the policy's pace.
            "log_gravity": 0.2 if robot.spec.adaptation.unknown_gravity else 1e-4,
            "payload_kg": 0.3 * scene.mass,
            **{f"payload_{axis}": size for axis in axes},
            **{f"centre_{axis}": size / 10 for axis in axes},
            "dry_friction": 0.01,  # of each joint's effort limit
            "viscous_friction": 0.02,  # of each joint's effort limit, at its velocity limit
            "rotor_inertia": 0.1,  # of each joint's inertia
            "log_ground_friction": 0.3,
            "log_ground_softness": 0.5,
            "log_ground_hardness": 1.0,
            "log_stop_hardness": 1.0,
            **{f"{joint}.log_motor_gain": 0.05 for joint in robot.joints},
        }
        self.names = tuple(priors)
        self.deviations: Array = np.array(list(priors.values()))  # of the prior
        self.shared = len(priors) - len(robot.joints)  # how many are not one joint's own
        carrier = scene.model.body(robot.payload_link)
        self._centre: Array = carrier.ipos.copy()
        self._carrier_mass = float(carrier.mass[0])
        self._lowest, self._highest = -6 * self.deviations, 6 * self.deviations
        self._lowest[self.names.index("payload_kg")] = -0.5 * carrier.mass[0]
        self._highest[self.shared :], self._lowest[self.shared :] = 1.0, -2.0

    def plausible(self, values: Array) -> Array:
        """The nearest values that a simulator can take."""
        return np.clip(values, self._lowest, self._highest)

    def motor_gain(self, values: Array) -> Array:
        """Shape (J,)."""
        return np.asarray(np.exp(values[0] + values[self.shared :]))

    def balance_coefficients(self, values: Array) -> Array:
        """What multiplies a ``Balance``'s terms, shape (TERMS,)."""
        value = dict(zip(self.names, values.tolist(), strict=True))
        mass, heavier = value["payload_kg"], math.expm1(value["log_gravity"])
        moment = [
            mass * value.get(f"payload_{axis}", 0.0)
            + self._carrier_mass * value.get(f"centre_{axis}", 0.0)
            for axis in "xyz"
        ]
        joints = value["dry_friction"], value["viscous_friction"], value["rotor_inertia"]
        offset = np.array([value.get(f"payload_{axis}", 0.0) for axis in "xyz"])
        second = mass * offset[PAIRS[0]] * offset[PAIRS[1]]
        return np.array([mass, *moment, *joints, *second, heavier, mass * heavier])

    def values_of(self, coefficients: Array, gain: float, shares: Array) -> Array:
        """The reverse. ``gain`` is that of all motors, and ``shares`` each one's part of it.

        The load is a point, so its second moment follows from the rest.
        """
        given = coefficients.tolist()
        mass, moment, heavier = given[PAYLOAD], given[MOMENT], given[GRAVITY]
        value = {
            "log_motor_gain": math.log(max(gain, 1e-3)),
            "log_gravity": math.log(max(1 + heavier, 1e-3)),
            "payload_kg": mass,
            "dry_friction": given[DRY],
            "viscous_friction": given[VISCOUS],
            "rotor_inertia": given[ROTOR],
        }
        # A light load would have to sit far out to account for a moment.
        is_loaded = mass > min(self._carrier_mass / 4, math.hypot(*moment) / self._furthest)
        name, carried = ("payload", mass) if is_loaded else ("centre", self._carrier_mass)
        value |= {
            f"{name}_{axis}": each / carried for axis, each in zip("xyz", moment, strict=True)
        }
        shared = [value.get(name, 0.0) for name in self.names[: self.shared]]
        return self.plausible(np.concatenate([shared, np.log(np.maximum(shares, 1e-3))]))

    def engine_parameters(self, values: Array) -> BodyChanges:
        """Everything but the motors' gain."""
        robot, value = self._robot, dict(zip(self.names, values.tolist(), strict=True))

        def vector(name: str) -> Array:
            return np.array([value.get(f"{name}_{axis}", 0.0) for axis in "xyz"])

        link, mass = robot.payload_link, value["payload_kg"]
        place = _point(self._centre + vector("payload"))
        rotors = robot.rotor_inertia + value["rotor_inertia"] * robot.inertia
        return BodyChanges(
            loads=(Load(link, mass, place),) if mass else (),
            masses=(MassChange(link, 1.0, _point(vector("centre"))),),
            gravity=(0.0, 0.0, -_GRAVITY * math.exp(value["log_gravity"])),
            dry_friction=value["dry_friction"] * robot.max_effort,
            viscous_friction=value["viscous_friction"] * robot.max_effort / robot.max_velocity,
            rotor_inertia=np.maximum(rotors, 0.2 * robot.rotor_inertia),
            ground_friction=math.exp(value["log_ground_friction"]),
            ground_softness=math.exp(value["log_ground_softness"]),
            ground_hardness=math.exp(value["log_ground_hardness"]),
            stop_hardness=math.exp(value["log_stop_hardness"]),
        )


def _point(vector: Array) -> tuple[float, float, float]:
    x, y, z = vector.tolist()
    return x, y, z
