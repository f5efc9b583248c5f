"""A 1 kg carriage that really weighs 4 kg, answers 120 ms late, and saturates its motor."""

from contextlib import closing

import numpy as np
import pytest
import yaml

from nextstate.core.ticks import DIRECT, EpisodePlan
from nextstate.learning.fit import fit_model
from nextstate.logs.segments import to_segments
from nextstate.robot.robot import load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.training.tasks import ROBOTS

STIFF_PD = "def make():\n    return lambda seen: 1.5 * seen[:1] - 0.17 * seen[2:]\n"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lift")
    spec = yaml.safe_load((ROBOTS / "lift.yaml").read_text())
    spec["description"] = str(ROBOTS / "lift.urdf")
    spec["policy"] |= {"kind": "python", "entry_point": "pd.py:make", "file": None}
    (folder / "pd.py").write_text(STIFF_PD)
    (folder / "lift.yaml").write_text(yaml.safe_dump(spec))
    robot = load_robot(folder / "lift.yaml")
    gap = Gap(effects=[fx.Payload(mass=3.0), fx.Delay(seconds=0.12)])
    with closing(InProcessRig(robot, gap)) as rig:
        plans = (EpisodePlan(seed, 4.0, exploration=1, layers=DIRECT) for seed in (1, 3))
        segments = [to_segments(rig.run_episode(plan).log, robot)[0] for plan in plans]
        yield rig, fit_model(robot, segments)


def test_the_fit_leaves_the_description_and_finds_a_long_delay(trained):
    _, model = trained
    assert model.timing.delay == 3
    assert model.noise[0] < 8.0  # N, of about 50 that the description misses


def test_prediction_stays_true_while_the_motor_saturates(trained):
    rig, model = trained
    rig.use_model(model)
    log = rig.run_episode(EpisodePlan(2, 7.4)).log
    assert len(log.time) > 180
    assert np.abs(log.command[50:]).max() == pytest.approx(110)
    assert np.abs(log.velocity[170:180]).max() < 0.1
