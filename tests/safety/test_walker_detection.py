"""Change detection on floating robots."""

import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nextstate.cli.app import build_app
from nextstate.control.model import Model
from nextstate.core.ticks import DIRECT, EpisodePlan, Mode
from nextstate.logs.recorder import BagRecorder
from nextstate.logs.segments import to_segments
from nextstate.robot.robot import load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.lockstep import as_log
from nextstate.safety.detection.floating import _likeliest
from nextstate.safety.detection.leg_regression import Hypothesis
from nextstate.safety.detection.limbs import find_limbs
from nextstate.safety.detection.replay import detect_changes
from nextstate.sim.floating.body_parameters import BodyParameters
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap

BACK_LEG = ("bthigh", "bshin", "bfoot")
ONSET = 3.0  # s


def walk(robot, seconds, *effects):
    noise = fx.SensorNoise(position=2e-4, velocity=0.03)
    with closing(InProcessRig(robot, Gap(effects=[noise, *effects]))) as rig:
        steps = list(rig.steps(EpisodePlan(1, seconds, layers=DIRECT)))
        alarms = [alarm for alarm in rig.monitor.take_alarms() if alarm.kind == "change"]
        return steps, alarms, rig.monitor.status()


def weak(start):
    return fx.MotorGain(gain=dict.fromkeys(BACK_LEG, 0.5), start=start)


@pytest.fixture(scope="module")
def cheetah():
    return load_robot("half_cheetah")


@pytest.fixture(scope="module")
def limping(cheetah):
    return walk(cheetah, ONSET + 8.0, weak(ONSET))


def test_limbs_are_found_from_the_tree_and_legs_by_where_they_end():
    robot = load_robot("humanoid")
    limbs = find_limbs(robot)
    assert [limb.name for limb in limbs if limb.sole is not None] == ["right leg", "left leg"]
    assert sorted(joint for limb in limbs for joint in limb.joints) == [*range(len(robot.joints))]


def test_a_weak_leg_is_named_once_and_the_robot_is_not_stopped(limping):
    steps, (alarm,), status = limping
    assert alarm.joints == BACK_LEG
    assert alarm.strength == pytest.approx(0.5, abs=0.12)
    assert ONSET < alarm.stamp < ONSET + 2
    assert alarm.change_stamp == pytest.approx(ONSET, abs=0.35)
    modes = [step.mode for step in steps]
    assert set(modes) == {Mode.RUNNING, Mode.CAUTION}
    assert modes[-1] is Mode.RUNNING
    assert "is weak" in status["detector"]


def test_a_slipped_encoder_is_named_once(dog):
    slip = fx.EncoderOffset(offset={"FR_calf_joint": 0.12}, start=ONSET)
    steps, (alarm,), _ = walk(dog, ONSET + 1.0, slip)
    assert alarm.joint == "FR_calf_joint" and "shifted by +0.12" in alarm.message
    assert alarm.stamp == pytest.approx(ONSET, abs=0.03) and steps[-1].mode.in_control


def test_detect_finds_in_a_bag_what_the_monitor_did(cheetah, limping, tmp_path, capsys):
    steps, (alarm,), _ = limping
    with BagRecorder(tmp_path / "bag", cheetah) as recorder:
        for step in steps:
            recorder.write(step)
    command = ["detect", str(tmp_path / "bag"), "--robot", "half_cheetah", "--json"]
    build_app()(command, standalone_mode=False)
    (change,) = json.loads(capsys.readouterr().out)["changes"]
    assert change["time"] == pytest.approx(alarm.stamp, abs=0.11)
    assert (change["limb"], change["joints"]) == (alarm.limb, list(BACK_LEG))


def test_a_leg_that_was_always_weak_is_named_unless_the_model_has_it(cheetah, limping):
    (segment,) = to_segments(as_log(cheetah, limping[0]), cheetah)
    late = segment[round((ONSET + 0.5) / cheetah.period) :]
    (alarm,) = detect_changes(cheetah, None, [late])
    assert alarm.joints == BACK_LEG
    assert "other legs" in alarm.message
    names = BodyParameters(cheetah).names
    values = np.log([0.5 if name.split(".")[0] in BACK_LEG else 1.0 for name in names])
    model = replace(Model.untrained(cheetah), id="limping", values=values)
    assert not detect_changes(cheetah, model, [late])


def test_ground_that_is_not_where_it_seems_raises_no_alarm(cheetah):
    steps, alarms, _ = walk(cheetah, 6.0, fx.Delay(seconds=0.01))
    (segment,) = to_segments(as_log(cheetah, steps), cheetah)
    raised = segment.base.copy()
    raised[segment.time > ONSET, 2] += 0.15  # as on a step
    assert not alarms
    assert not detect_changes(cheetah, None, [replace(segment, base=raised)])


@pytest.mark.parametrize(
    ("effect", "words"),
    [
        (fx.MotorGain(gain=0.7, start=ONSET), "in all motors"),
        (fx.Delay(seconds=0.03, start=ONSET), "act later"),
        (fx.MotorGain(gain={"bthigh": 0.4}, start=ONSET), "bthigh gives"),
    ],
)
def test_other_changes_are_not_taken_for_a_weak_leg(cheetah, effect, words):
    _, alarms, _ = walk(cheetah, ONSET + 2, effect)
    assert [words in alarm.message for alarm in alarms] == [True]


@pytest.mark.parametrize(("change", "is_named"), [(-1.0, True), (-6.0, False)])
def test_a_torque_that_no_loss_of_strength_could_give_is_no_weak_motor(change, is_named):
    asked = np.linspace(0.5, 1.0, 20)
    rows = np.column_stack([asked, (1 + change) * asked])
    grams = np.cumsum([rows.T @ rows] * 5, axis=0)
    found = _likeliest([Hypothesis("motor", (0,), np.ones((1, 1)))], grams, np.ones(1), 1e-3)
    assert (found.level > 1) == is_named
