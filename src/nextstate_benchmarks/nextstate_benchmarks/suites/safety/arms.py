"""The arms, gaps and poses that the safety suite draws."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot, load_robot
from nextstate.robot.spec.robot import CommandKind
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.harm import robots

_NAMES = ("iiwa", "panda", "ur5e", "xarm6", "gen3")
_PAYLOAD = 2.0  # kg
_SATURATING = 0.1  # rad of error at which a servo gives its all
_POSE_SPREAD = 0.3  # rad
_PLAY = (0.001, 0.003)  # rad


@dataclass(frozen=True)
class Draw:
    """A robot that takes torque, with an unknown load."""

    name: str
    robot: Robot
    gap: Gap
    pose: Array
    has_velocities: bool = True  # whether its driver reports them


def draw(seed: int, data: Path | None, payload: float = _PAYLOAD) -> Draw:
    """The arms take turns. The iiwa is the shipped one, with the stand-in's unknown rotors."""
    rng = np.random.default_rng([seed, 0x5AF])
    arms = [arm for arm in robots.ARMS if arm.name in _NAMES and arm.is_at_hand(data)]
    arm = arms[seed % len(arms)]
    if arm.name == "iiwa":
        robot, rotors = load_robot("iiwa"), np.exp(rng.uniform(np.log(0.03), np.log(0.3), 7))
    else:
        robot = robots.with_joints(robots.drafted(arm, "effort", data), rotor_inertia=arm.rotors)
        rotors = robot.rotor_inertia * 2 ** rng.uniform(-1, 1, len(arm.rotors))
    count, adds_gravity = len(robot.joints), bool(rng.random() < 0.5)
    rate = float(rng.choice([50.0, 100.0]))
    robot = robots.edited(robot, rate=rate, command={"adds_gravity": adds_gravity})
    gears = rng.choice([0.0, 0.03]) * np.minimum(robot.max_effort, 300 * robot.inertia)
    step = 2 * np.pi / 2**12
    sensors: list[fx.AnyEffect] = [
        fx.SensorNoise(position=2e-5, velocity=2e-3),
        fx.SensorNoise(position=1e-4, velocity=0.02),
        fx.Quantisation(position=step, velocity=0.04),
    ]
    effects: list[fx.AnyEffect] = [
        sensors[rng.integers(len(sensors))],
        fx.RotorInertia(inertia=rotors.tolist()),
        fx.Friction(
            dry=(rng.uniform(0.2, 0.6, count) + gears * rng.uniform(0.5, 1.0, count)).tolist(),
            viscous=rng.uniform(0.0, 0.5, count).tolist(),
        ),
        fx.MotorGain(gain=rng.uniform(0.8, 0.9, count).tolist()),
        fx.Delay(seconds=float(rng.choice([0.0, 0.005, 0.01]))),
        *([fx.Payload(mass=payload, offset=(0.0, 0.0, 0.08))] if payload else []),
    ]
    room = np.minimum(robot.home - robot.lower, robot.upper - robot.home) / 2
    pose = robot.home + np.minimum(_POSE_SPREAD, room) * rng.uniform(-1, 1, count)
    return Draw(arm.name, robot, Gap(effects=effects), pose)


def with_backlash(case: Draw, seed: int) -> Draw:
    """The same arm with worn gears."""
    play = np.random.default_rng([seed, 0xBAC]).uniform(*_PLAY, len(case.pose))
    return replace(case, gap=case.gap.plus(fx.Backlash(play=play.tolist())))


def with_servos(case: Draw, kind: CommandKind = "position") -> Draw:
    """The same arm behind servos."""
    stiffness = np.minimum(case.robot.max_effort / _SATURATING, 3000.0)
    inertia = case.robot.dynamics.mass_matrix(case.robot.home).diagonal()
    robot = robots.with_joints(
        robots.edited(case.robot, command={"kind": kind, "adds_gravity": None}),
        stiffness=stiffness.tolist(),
        damping=(2 * np.sqrt(stiffness * inertia)).tolist(),
    )
    return Draw(case.name, robot, case.gap, case.pose)
