"""The walkers, the ground that each meets, and what else is wrong with it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nextstate.robot.robot import Robot, load_robot
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.terrain import RoughGround, Slope, Steps
from nextstate_benchmarks.suites.harm.robots import WALKERS, edited, imported

GROUNDS = ("rough", "uphill", "downhill", "steps")


@dataclass(frozen=True)
class Walker:
    """All were trained on a flat floor. The ground is bad enough to show in their gait."""

    name: str
    roughness: float  # m
    slope: float  # rad
    step: float  # m
    delay: float  # s, where there is a gap

    def robot(self, data: Path | None, state: str = "estimate") -> Robot | None:
        """None if it is a third party's and not at hand. ``state`` is its ``base.state``."""
        foreign = next((walker for walker in WALKERS if walker.name == self.name), None)
        if foreign is None:
            return edited(load_robot(self.name), base={"state": state})
        if data is None or not foreign.is_at_hand(data):
            return None
        return edited(imported(foreign, data), base={"state": state})

    def gap(self, robot: Robot, ground: str, is_off: bool, distance: float = 0.0) -> Gap:
        """Noisy sensors on a ground. A robot that is off is also late, weak and loaded."""
        grounds: dict[str, list[fx.AnyEffect]] = {
            "flat": [],
            "rough": [RoughGround(height=self.roughness)],
            "uphill": [Slope(angle=self.slope)],
            "downhill": [Slope(angle=-self.slope)],
            "steps": [Steps(height=self.step, length=0.7, count=2, distance=distance)],
        }
        load = fx.Payload(mass=0.1 * robot.scene.mass, offset=(0.0, 0.0, 0.0))
        faults = (fx.Delay(seconds=self.delay), fx.MotorGain(gain=0.8), load)
        return _SENSORS.plus(*grounds[ground], *faults[: is_off * len(faults)])


TERRAIN_WALKERS = (
    Walker("go1", 0.04, 0.2, 0.04, 0.02),
    Walker("g1", 0.03, 0.1, 0.03, 0.02),
    Walker("berkeley_humanoid", 0.02, 0.1, 0.02, 0.02),
    Walker("hopper", 0.01, 0.03, 0.02, 0.008),
    Walker("humanoid", 0.02, 0.05, 0.02, 0.015),
)
_SENSORS = Gap(
    effects=[
        fx.SensorNoise(position=5e-4, velocity=0.05),
        fx.ImuError(
            orientation=0.002,
            angular_velocity=0.005,
            acceleration=0.05,
            orientation_bias=(0.002, -0.002, 0.0),
            acceleration_bias=(0.05, -0.05, 0.05),
        ),
    ]
)


def velocity_command(seed: int) -> tuple[float, float, float]:
    """Mostly ahead, where the slope and the steps are."""
    rng = np.random.default_rng([seed, 0x7E])
    return rng.uniform(0.5, 0.8), rng.uniform(-0.15, 0.15), rng.uniform(-0.1, 0.1)
