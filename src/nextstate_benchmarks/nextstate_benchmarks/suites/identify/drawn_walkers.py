"""Simulated logs of legged robots whose motors, friction, rotors, masses and delay are drawn."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import DIRECT, EpisodePlan
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.support import held
from nextstate_benchmarks.sensors import MEMS_IMU

_ENCODERS = fx.SensorNoise(position=2e-4, velocity=0.02), fx.Quantisation(position=3.8e-4)
_EPISODE = 20.0  # s of walking; the robot starts again after each, and after a fall
_SINES, _AMPLITUDE = (0.2, 0.45, 0.9, 1.7, 3.1), 0.14  # Hz; rad, of the slowest


@dataclass(frozen=True)
class DrawnRobot:
    """A gap, and the true values that it gives to ``identify``'s terms."""

    gap: Gap
    truth: dict[str, Array]
    added: dict[str, Array]  # to the description's
    payload: float  # kg, on the trunk while it walks
    robot: Robot

    def values(self, walks: bool) -> dict[str, Array]:
        """With the description's own friction, which a free robot's simulator reads differently."""
        described = Parameters.described(self.robot if walks else held(self.robot))
        totals = {term: getattr(described, term) + self.added[term] for term in self.added}
        return (
            self.truth | totals | ({"trunk": described.trunk[:1] + self.payload} if walks else {})
        )


def draw(robot: Robot, seed: int) -> DrawnRobot:
    """In one of five the motors differ widely, and in another one motor is far weaker."""
    rng, count = np.random.default_rng([seed, 0xD2A]), len(robot.joints)
    step = robot.period / robot.scene.substeps  # a simulated delay is a whole number of these
    delay = step * round(rng.uniform(0.0, 0.03) / step)
    gain = rng.uniform(0.75, 1.1) * np.exp(
        (0.1 if seed % 5 == 3 else 0.03) * rng.standard_normal(count)
    )
    gain[rng.integers(count)] *= 0.7 if seed % 5 == 4 else 1.0
    dry, viscous, rotor = (
        rng.uniform(*ends) * rng.uniform(0.8, 1.2, count)
        for ends in ((0.0, 0.4), (0.0, 0.2), (0.005, 0.02))
    )
    effects: list[fx.AnyEffect] = [
        fx.Delay(seconds=delay),
        fx.MotorGain(gain=gain.tolist()),
        fx.Friction(dry=dry.tolist(), viscous=viscous.tolist()),
        fx.RotorInertia(inertia=rotor.tolist()),
        fx.MotorNoise(effort=0.03),
        *(fx.Mass(link=link, scale=rng.normal(1.0, 0.02)) for link in held(robot).links),
        *_ENCODERS,
    ]
    truth = {"delay": np.array([delay]), "gain": gain, "rotor_inertia": rotor}
    added = {"coulomb": dry, "viscous": viscous}
    return DrawnRobot(Gap().plus(*effects), truth, added, rng.uniform(0.01, 3.0), robot)


def hanging_log(robot: Robot, drawn: DrawnRobot, seed: int, seconds: float) -> Log:
    """Every joint follows sines about home, with the trunk held and no IMU."""
    time = robot.period * np.arange(round(seconds / robot.period), dtype=float)
    rng = np.random.default_rng([seed, 0x4A6])
    shifts, paces = rng.uniform([[[0.0]], [[0.85]]], [[[7.0]], [[1.15]]], (2, len(robot.joints), 5))
    waves = np.sin(2 * np.pi * paces * _SINES * time[:, None, None] + shifts)
    sizes = _AMPLITUDE * (np.array(_SINES) / _SINES[0]) ** -0.25
    command = robot.home + np.minimum(time, 1.0)[:, None] * (waves @ sizes)
    with closing(Target(make_engine("mujoco", held(robot)), drawn.gap)) as target:
        target.reset(seed, robot.home)
        position = []
        for each in command:
            position.append(target.measure().position)
            target.step(each)
    return Log("hanging", robot.joints, time, np.array(position), command=command)


def walking_logs(robot: Robot, drawn: DrawnRobot, seed: int, seconds: float) -> list[Log]:
    """The policy's own commands, with an IMU and no odometry."""
    logs: list[Log] = []
    gap = drawn.gap.plus(fx.Payload(mass=drawn.payload), MEMS_IMU)
    with closing(InProcessRig(robot, gap)) as rig:
        while (left := seconds - robot.period * sum(len(log.time) for log in logs)) > 1.0:
            plan = EpisodePlan(100 * seed + len(logs), min(left, _EPISODE), layers=DIRECT)
            logs.append(rig.run_episode(plan).log)
    return logs
