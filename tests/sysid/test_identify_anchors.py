"""``identify`` leans on ``train``'s fit where a slow torque would mislead it."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from gap_tools import make_arm

from nextstate.core.ticks import EpisodePlan, Timing
from nextstate.learning.fit import fit_model
from nextstate.logs.segments import to_segments
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sysid.offline.identification import identify

GAP = Gap().plus(fx.Friction(dry=0.3), fx.Delay(seconds=0.02), fx.SensorNoise(velocity=5e-3))


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """The second joint also works against a torque that no term describes."""
    robot = make_arm(tmp_path_factory.mktemp("arm"), ["0 0 1", "0 1 0"], [2.0, 1.0])
    with closing(InProcessRig(robot, GAP)) as rig:
        log = rig.run_episode(EpisodePlan(2, 15.0, exploration=1)).log
    angle = log.position[:, 1] - log.position[:, 1].mean()
    log = replace(log, command=log.command + np.outer(np.sin(2 * angle / angle.std()), [0, 0.4]))
    return robot, log, fit_model(robot, to_segments(log, robot))


def test_a_slow_torque_leaves_rotors_timing_and_friction_true(case):
    robot, log, model = case
    found = identify(robot, [log], model=model).full.parameters
    assert found.rotor_inertia == pytest.approx(robot.rotor_inertia, rel=0.3)
    assert found.delay + found.lag == pytest.approx(0.02, abs=0.005)
    assert found.coulomb / found.gain == pytest.approx(0.3, rel=0.35)


def test_a_model_that_the_sound_joint_contradicts_is_not_used(case):
    robot, log, model = case
    found = identify(robot, [log], model=replace(model, timing=Timing(5))).full.parameters
    assert found.delay[0] + found.lag[0] < 0.035
