"""Drawing a case: a robot file, and the gap of the robot that it describes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nextstate.core.errors import InputError
from nextstate.robot.robot import Robot
from nextstate.robot.spec.robot import CommandKind
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.harm import gaps, robots
from nextstate_benchmarks.suites.harm.robots import Arm, Walker, edited, with_joints

SETS = ("report", "development")
_WALKER_EVERY = 5  # cases
_SENSORS_ALONE = 0.12  # the share of cases that have no other effect
_RATES = {50.0: 0.15, 100.0: 0.65, 125.0: 0.1, 250.0: 0.1}  # Hz, and how often
_HOBBY_RATES = {50.0: 0.4, 100.0: 0.6}
_PHYSICS_STEP = 0.002  # s; it divides every period
_UNKNOWN_ROTORS = 0.2  # the share of robot files that keep what ``init`` guessed
_UNKNOWN_SERVOS = 0.5  # likewise


@dataclass(frozen=True)
class Case:
    """Only the benchmark may read ``gap``."""

    set_name: str
    number: int
    name: str
    robot: Robot
    gap: Gap
    severity: float  # from 0 to 1

    def seed(self, index: int) -> int:
        """Of a run. No two cases or sets share one, for an index below 100."""
        return 100 * (len(SETS) * self.number + SETS.index(self.set_name)) + index

    @property
    def lateness(self) -> float:
        """The true delay plus lag in s, with the mean of the jitter."""
        now = self.gap.conditions(self.robot, 0.0)
        return now.delay + now.jitter / 2 + now.lag


def is_walker(set_name: str, number: int, data: Path | None) -> bool:
    """Without drawing the case."""
    return isinstance(_subject(set_name, number, data)[0], Walker)


def robot_name(set_name: str, number: int, data: Path | None) -> str:
    """Likewise. An arm's name says what it is commanded by."""
    subject, kind = _subject(set_name, number, data)
    return f"{subject.name}/{kind}" if isinstance(subject, Arm) else subject.name


def missing_robots(set_name: str, data: Path | None) -> list[str]:
    """Those of a set that need files which ``data`` lacks."""
    return [each.name for each in _robots(set_name) if not each.is_at_hand(data)]


def draw_case(set_name: str, number: int, data: Path | None) -> Case:
    """The same case each time, as long as ``data`` holds the same robots."""
    subject, kind = _subject(set_name, number, data)
    rng = np.random.default_rng([SETS.index(set_name), number, 0x4A3])
    severity = 0.0 if rng.random() < _SENSORS_ALONE else float(np.sqrt(rng.uniform(0.01, 1.0)))
    if isinstance(subject, Arm):
        robot, effects = _arm(rng, subject, kind, severity, data)
    else:
        robot = robots.imported(subject, data or Path())
        effects = gaps.walker_sensors(rng)
        effects += gaps.walker_effects(rng, robot, severity) if severity else []
    name = robot_name(set_name, number, data)
    return Case(set_name, number, name, robot, Gap(effects=effects), severity)


def _robots(set_name: str) -> list[Arm | Walker]:
    if set_name not in SETS:
        raise InputError(f"set: got '{set_name}'. Accepted: {', '.join(SETS)}")
    every: list[Arm | Walker] = [*robots.ARMS, *robots.WALKERS]
    return [each for each in every if set_name == "report" or each.name not in robots.HELD_BACK]


def _subject(set_name: str, number: int, data: Path | None) -> tuple[Arm | Walker, CommandKind]:
    """Robots take turns, so that any stretch of cases has each about as often."""
    at_hand = [each for each in _robots(set_name) if each.is_at_hand(data)]
    arms = [each for each in at_hand if isinstance(each, Arm)]
    walkers = [each for each in at_hand if isinstance(each, Walker)]
    walked, place = divmod(number, _WALKER_EVERY)
    if walkers and place == _WALKER_EVERY - 1:
        return walkers[walked % len(walkers)], "position"
    turn = number - walked if walkers else number
    return arms[turn // 2 % len(arms)], "position" if turn % 2 else "effort"


def _arm(
    rng: np.random.Generator, arm: Arm, kind: CommandKind, severity: float, data: Path | None
) -> tuple[Robot, list[fx.AnyEffect]]:
    rates = _HOBBY_RATES if arm.is_hobby else _RATES
    robot = edited(
        robots.drafted(arm, kind, data),
        rate=float(rng.choice(list(rates), p=list(rates.values()))),
        simulation={"engine": "mujoco", "physics_step": _PHYSICS_STEP},
        command={"adds_gravity": False if kind == "effort" else None},
    )
    real = with_joints(robot, rotor_inertia=arm.rotors)
    effects = gaps.arm_sensors(rng, robot, arm)
    if severity and rng.random() < _UNKNOWN_ROTORS and not arm.is_hobby:  # its file has them
        effects.append(fx.RotorInertia(inertia=list(arm.rotors)))
    else:
        robot = real
    if kind == "position":
        robot, servo = _servos(rng, robot, real, arm, severity)
        effects += servo
    return robot, effects + (gaps.arm_effects(rng, real, arm, severity) if severity else [])


def _servos(
    rng: np.random.Generator, robot: Robot, real: Robot, arm: Arm, severity: float
) -> tuple[Robot, list[fx.AnyEffect]]:
    """From a soft impedance controller to an industrial servo, whatever ``init`` guessed."""
    saturating_error = gaps.log_uniform(rng, 0.005, 0.2)  # rad
    stiffness = robot.max_effort / saturating_error
    inertia = real.dynamics.mass_matrix(real.home).diagonal()
    damping = 2 * gaps.log_uniform(rng, 0.5, 2.5) * np.sqrt(stiffness * inertia)
    if rng.random() < _UNKNOWN_SERVOS:
        return robot, [fx.Servo(stiffness=stiffness.tolist(), damping=damping.tolist())]
    if not arm.is_hobby:  # whose description states its gains
        robot = with_joints(robot, stiffness=stiffness.tolist(), damping=damping.tolist())
    stiffer, damper = (2.0 ** (severity * rng.uniform(-1.0, 1.0, 2))).tolist()
    return robot, [fx.Servo(stiffness_scale=stiffer, damping_scale=damper)] if severity else []
