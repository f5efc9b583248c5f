"""What identification learns from the arming test, before anything else has moved."""

from contextlib import closing

import numpy as np
import pytest

from nextstate.policy.motion.execution import Execution, Tolerances
from nextstate.policy.motion.path import Path, Points
from nextstate.policy.motion.profiles import MotionLimits
from nextstate.robot.robot import load_robot
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.safety.rig import Driver, HardwareRig

ROBOT = load_robot("iiwa")
WORN = [fx.Payload(mass=1.5), fx.Friction(dry=0.5), fx.SensorNoise(position=2e-5, velocity=2e-3)]
RIG_DELAY = 0.005  # s


def rig_with(*effects):
    return closing(HardwareRig(ROBOT, Gap(effects=list(effects)), Driver.of(ROBOT), 0, ROBOT.home))


def estimate_after_arming(rig):
    assert rig.arm().ok
    rig.run(0.05)
    return rig.identifier.estimate(0)


@pytest.mark.parametrize("late", [fx.Delay(seconds=0.02), fx.Lag(time_constant=0.02)])
def test_the_timing_is_known_on_arming(late):
    with rig_with(*WORN, late) as rig:
        estimate = estimate_after_arming(rig)
    missed = estimate.timing.seconds(ROBOT.period) - 0.02 - RIG_DELAY
    assert abs(missed) < 2 * estimate.timing_deviation < 0.03


def test_steps_that_drown_in_noise_leave_it_unknown():
    with rig_with(fx.SensorNoise(velocity=0.05)) as rig:
        assert estimate_after_arming(rig).timing_deviation > 0.03


def test_the_first_motion_is_corrected_from_its_start():
    time = np.arange(0.0, 3.01, 0.1)
    with rig_with(*WORN) as rig:
        assert rig.arm().ok
        rig.run(1.5)
        start = rig.planner.commander.present.reference.position
        points = Points(time, start + 0.2 * (1 - np.cos(2 * np.pi / 3 * time))[:, None])
        path, first = Path.through(points, MotionLimits.of(ROBOT)), len(rig.path)
        rig.planner.commander.submit(Execution(path, rig.now, True, Tolerances.default(ROBOT)))
        rig.run(2.0)
        wanted = path.sample(RIG_DELAY * np.arange(len(rig.path) - first)).position
        assert np.sqrt(np.mean((rig.path[first:] - wanted) ** 2)) < 0.006
