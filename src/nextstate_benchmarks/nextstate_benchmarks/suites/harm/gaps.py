"""Random gaps, scaled to a robot. The numbers here are each effect's most severe size."""

import math
from collections.abc import Callable, Sequence
from xml.etree import ElementTree

import numpy as np

from nextstate.core.arrays import Array
from nextstate.policy.tracking.task import random_sines
from nextstate.robot.dynamics import Dynamics
from nextstate.robot.robot import Robot
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.conditions import Point
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.loaded_urdf import loaded_urdf
from nextstate_benchmarks.suites.harm.robots import Arm

_G = 9.81
_CHANCE = 0.4  # of each effect being in a gap
_RARE = 0.15  # the same for a cable and a push
_OFTEN = 0.65  # and for a walker's delay and lag, without which few of them fall
_USABLE = 0.9  # of a motor's torque; the rest is left for feedback
# A stiff arm's wrist has a motor that is far stronger than its light link needs. Torques of a few
# per cent of it would simply hold the joint, so they are scaled to this acceleration at the most.
_BRISKEST = 300.0  # rad/s^2
_MOST_WALKER_LOAD = 1.5  # its weight over its motors' strength, both as shares of the described
_RELIEF = 0.8  # by which loads shrink until the motors can bear them


class _Dice:
    """Sizes from 0 to 1, within the gap's severity."""

    def __init__(self, rng: np.random.Generator, robot: Robot, severity: float) -> None:
        self.rng, self._severity, self._joints = rng, severity, len(robot.joints)

    def size(self) -> float:
        return self._severity * self.rng.uniform(0.3, 1.0)

    def each(self, most: Array | float, start: float = 0.0) -> list[float]:
        """One size, which the joints share roughly."""
        sizes = self.size() * self.rng.uniform(0.5, 1.0, self._joints)
        return [float(value) for value in start + most * sizes]

    def signed(self, most: float) -> float:
        return most * self.size() * float(self.rng.choice([-1.0, 1.0]))

    def point(self, most: float, level: bool = False) -> Point:
        direction = self.rng.standard_normal(3) * [1.0, 1.0, not level]
        x, y, z = (most * self.size() * direction / np.linalg.norm(direction)).tolist()
        return x, y, z

    def some(self, effects: Sequence[fx.AnyEffect], chance: float = _CHANCE) -> list[fx.AnyEffect]:
        return [effect for effect in effects if self.rng.random() < chance]


def log_uniform(rng: np.random.Generator, least: float, most: float) -> float:
    """As likely in each decade."""
    return math.exp(rng.uniform(math.log(least), math.log(most)))


def arm_sensors(rng: np.random.Generator, robot: Robot, arm: Arm) -> list[fx.AnyEffect]:
    """Encoders of 12 to 19 bits. Half report a speed that is a difference over two ticks."""
    step = 2 * math.pi / 2 ** (12 if arm.is_hobby else int(rng.integers(12, 20)))
    speed_step = min(step / (2 * robot.period), 0.08) * (rng.random() < 0.5)
    noise = step * rng.uniform(0.2, 0.6) + log_uniform(rng, 1e-6, 2e-4)
    return [
        fx.SensorNoise(position=noise, velocity=log_uniform(rng, 0.002, 0.05)),
        fx.Quantisation(position=step, velocity=speed_step),
    ]


def walker_sensors(rng: np.random.Generator) -> list[fx.AnyEffect]:
    """Encoders of 12 to 16 bits, and a MEMS IMU."""
    share = rng.uniform(0.25, 1.0)

    def bias(most: float) -> Point:
        x, y, z = (share * most * rng.uniform(-1.0, 1.0, 3)).tolist()
        return x, y, z

    return [
        fx.SensorNoise(
            position=log_uniform(rng, 1e-4, 1e-3), velocity=log_uniform(rng, 0.02, 0.15)
        ),
        fx.Quantisation(position=2 * math.pi / 2 ** int(rng.integers(12, 17))),
        fx.ImuError(
            orientation=0.002 * share,
            angular_velocity=0.02 * share,
            acceleration=0.2 * share,
            orientation_bias=(*bias(0.015)[:2], 0.0),
            angular_velocity_bias=bias(0.005),
            acceleration_bias=bias(0.1),
        ),
    ]


def arm_effects(
    rng: np.random.Generator, real: Robot, arm: Arm, severity: float
) -> list[fx.AnyEffect]:
    """``real`` has the arm's true rotors."""
    torque = np.minimum(real.max_effort, _BRISKEST * real.inertia)

    def loads(dice: _Dice) -> list[fx.AnyEffect]:
        x, y, _ = dice.point(0.03, level=True)
        reach = 0.02 if arm.is_hobby else 0.1
        radius = [reach / 2 * dice.rng.uniform(-1.0, 1.0) for _ in real.joints[-3:]]
        usual: list[fx.AnyEffect] = [
            fx.Payload(mass=arm.payload * dice.size(), offset=(x, y, reach)),
            fx.Mass(scale=1 + dice.signed(0.25), shift=dice.point(reach / 10)),
            fx.MotorGain(gain=dice.each(dice.rng.choice([-0.35, -0.35, 0.2]), start=1.0)),
            fx.ThermalDrift(gain=dice.each(-0.15, start=1.0), time_constant=20.0),
            fx.Friction(dry=dice.each(0.05 * torque), viscous=dice.each(0.03 * torque)),
            fx.Stiction(effort=dice.each(0.025 * torque)),
            fx.MotorNoise(effort=dice.each(0.005 * torque)),
            fx.Tilt(roll=dice.signed(0.03), pitch=dice.signed(0.03)),
        ]
        rare: list[fx.AnyEffect] = [
            fx.Cable(
                radius=dict(zip(real.joints[-3:], radius, strict=True)),
                stiffness=0.3 * float(torque[-3:].min()) / reach**2 * dice.size(),
            ),
            fx.Push(force=dice.point(0.3 * _G * arm.payload), start=3.5, end=4.0),
        ]
        return dice.some(usual) + dice.some(rare, _RARE)

    dice = _Dice(rng, real, severity)
    others = [
        *_timing(dice, real.spec.simulation.physics_step or real.period, 0.04, 0.04),
        fx.Backlash(play=dice.each(0.02 if arm.is_hobby else 0.01)),
        fx.EncoderOffset(offset=[dice.signed(0.001) for _ in real.joints]),
    ]
    return dice.some(others) + _bearable(rng, real, severity, loads, _arm_can_bear)


def walker_effects(rng: np.random.Generator, robot: Robot, severity: float) -> list[fx.AnyEffect]:
    """On a policy that was trained with randomisation, so up to sizes at which it falls."""
    mass, torque = _mass(robot), robot.max_effort

    def loads(dice: _Dice) -> list[fx.AnyEffect]:
        effects: list[fx.AnyEffect] = [
            fx.Payload(mass=0.35 * mass * dice.size()),
            fx.Mass(scale=1 + dice.signed(0.2)),
            fx.MotorGain(gain=dice.each(-0.4, start=1.0)),
            fx.ThermalDrift(gain=dice.each(-0.15, start=1.0), time_constant=20.0),
        ]
        return dice.some(effects)

    dice = _Dice(rng, robot, severity)
    others = dice.some(_timing(dice, float(robot.scene.model.opt.timestep), 0.07, 0.05), _OFTEN)
    others += dice.some(
        [
            fx.Servo(stiffness_scale=1 + dice.signed(0.3), damping_scale=1 + dice.signed(0.3)),
            fx.Friction(dry=dice.each(0.02 * torque), viscous=dice.each(0.003 * torque)),
            fx.Stiction(effort=dice.each(0.01 * torque)),
            fx.Backlash(play=dice.each(0.03)),
            fx.MotorNoise(effort=dice.each(0.02 * torque)),
            fx.EncoderOffset(offset=[dice.signed(0.02) for _ in robot.joints]),
            fx.GroundFriction(scale=1 - 0.6 * dice.size()),
            fx.Tilt(roll=dice.signed(0.06), pitch=dice.signed(0.06)),
        ]
    )
    push = fx.Push(force=dice.point(0.25 * _G * mass, level=True), start=2.5, end=2.7)
    others += dice.some([push], _RARE)
    return others + _bearable(rng, robot, severity, loads, _walker_can_bear)


def _timing(dice: _Dice, step: float, delay: float, lag: float) -> list[fx.AnyEffect]:
    """The delay is whole physics steps, so that the truth is known exactly."""
    seconds, jitter = step * round(delay * dice.size() / step), 0.01 * dice.size()
    return [
        fx.Delay(seconds=seconds, jitter=jitter * (dice.rng.random() < 0.5)),
        fx.Lag(time_constant=lag * dice.size()),
    ]


def _bearable(
    rng: np.random.Generator,
    robot: Robot,
    severity: float,
    draw: Callable[[_Dice], list[fx.AnyEffect]],
    can_bear: Callable[[Robot, Gap], bool],
) -> list[fx.AnyEffect]:
    """The same effects, ever milder until the motors suffice."""
    seed = int(rng.integers(2**31))
    for milder in _RELIEF ** np.arange(20):
        effects = draw(_Dice(np.random.default_rng(seed), robot, severity * float(milder)))
        if can_bear(robot, Gap(effects=effects)):
            return effects
    return []


def _arm_can_bear(robot: Robot, gap: Gap) -> bool:
    """Whether the task's trajectories leave some torque to spare, even under the push."""
    now = gap.conditions(robot, 3.75)
    parameters, strength = now.parameters(), _USABLE * _weakest(robot, gap) * robot.max_effort
    urdf = ElementTree.tostring(loaded_urdf(robot, parameters), encoding="unicode")
    dynamics = Dynamics(urdf, robot.joints, robot.rotor_inertia)
    for path in (random_sines(robot, seed) for seed in range(5)):
        for point in map(path.at, np.linspace(0.0, 10.0, 25)):
            effort = dynamics.inverse(point.position, point.velocity, point.acceleration)
            effort -= sum(law(point.state) for law in now.outside_efforts)
            if (np.abs(effort) + dynamics.dry_friction > strength).any():
                return False
    return True


def _walker_can_bear(robot: Robot, gap: Gap) -> bool:
    now = gap.conditions(robot, 0.0)
    scale = max((change.scale for change in now.masses), default=1.0)
    weight = scale + sum(load.mass for load in now.loads) / _mass(robot)
    return bool(weight / _weakest(robot, gap).min() <= _MOST_WALKER_LOAD)


def _weakest(robot: Robot, gap: Gap) -> Array:
    """The motors' gain at the end of the longest run."""
    return gap.conditions(robot, 10.0).motor_gain


def _mass(robot: Robot) -> float:
    return float(robot.scene.model.body_subtreemass[robot.scene.base_body])
