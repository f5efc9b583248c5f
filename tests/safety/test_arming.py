"""The arming test, in hardware mode against simulated arms that are wired rightly and wrongly."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nextstate.core.ticks import Mode
from nextstate.robot.drafting.robot_file import draft_robot_file
from nextstate.robot.robot import load_robot, shipped_robots
from nextstate.runtime.preflight.settings import check_settings
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.harm.robots import edited, with_joints
from nextstate_benchmarks.suites.safety.arming import try_arming
from nextstate_benchmarks.suites.safety.arms import Draw, draw, with_backlash, with_servos
from nextstate_benchmarks.suites.safety.home_built import draw_home_built
from nextstate_benchmarks.suites.safety.rig import Driver, HardwareRig


def rig_of(case, driver=None):
    return closing(HardwareRig(case.robot, case.gap, driver or Driver.of(case.robot), 0, case.pose))


@pytest.mark.parametrize("seed", range(4))
def test_a_right_file_arms_under_an_unknown_payload(seed):
    tried = try_arming(draw(seed, None), None, seed)
    assert tried.is_armed and tried.travel < 0.1, tried


@pytest.mark.parametrize(
    ("seed", "payload", "is_declared"), [(9, 2.0, True), (21, 1.5, False), (65, 1.5, False)]
)
def test_a_light_arm_with_unknown_rotors_arms_under_a_load(seed, payload, is_declared):
    tried = try_arming(draw_home_built(seed, payload, is_declared), None, seed)
    assert tried.is_armed and tried.travel < 0.1, tried


@pytest.mark.parametrize(("seed", "play"), [(0, 0.001), (2, 0.003)])
def test_a_right_file_arms_though_its_motors_rattle_in_their_gears(iiwa, seed, play):
    noise = fx.SensorNoise(position=2e-5, velocity=2e-3)
    effects = [noise, fx.Friction(dry=0.5), fx.Delay(seconds=0.01), fx.Backlash(play=play)]
    tried = try_arming(Draw("iiwa", iiwa, Gap(effects=effects), iiwa.home), None, seed)
    assert tried.is_armed, tried


def test_backlash_does_not_hide_a_wrong_gravity_flag():
    case = draw(1, None)
    case = replace(case, gap=case.gap.plus(fx.Backlash(play=0.003)))
    tried = try_arming(case, "gravity_flag", 1)
    assert not tried.is_armed and tried.is_named, tried


def test_an_arm_that_rattles_out_of_the_hold_is_refused_without_blaming_the_file():
    tried = try_arming(with_backlash(draw(2010, None), 2010), None, 2010)
    assert not tried.is_armed, tried
    assert "joint_1 rattles" in tried.message and "the file may be right" in tried.message


@pytest.mark.parametrize("seed", [7, 13])
def test_noisy_sensors_do_not_shift_the_pose_that_is_held_after_arming(seed):
    with rig_of(draw_home_built(seed)) as rig:
        assert rig.arm().ok
        rig.run(1.0)
        held = rig.planner.runner.waypoint(rig.now).position
        assert np.sqrt(np.mean((np.array(rig.path[-100:]) - held) ** 2)) < 0.005


@pytest.mark.parametrize(
    ("mistake", "seed"),
    [
        ("gravity_flag", 0),
        ("gravity_flag", 1),
        ("flipped_sign", 1),
        ("flipped_sign", 4),
        ("swapped_commands", 4),
        ("mirrored_axis", 6),
        ("frozen_states", 0),
        ("frozen_states", 1),
    ],
)
def test_a_mistake_is_stopped_and_named(mistake, seed):
    """These draws show the mistake clearly. ``bench safety`` counts how many do."""
    tried = try_arming(draw(seed, None), mistake, seed)
    assert not tried.is_armed and tried.is_named and tried.travel < 0.1, tried


@pytest.mark.parametrize("kind", ["position", "velocity"])
def test_servos_arm_and_a_wrong_sign_is_named(kind):
    case = with_servos(draw(1, None), kind)
    assert try_arming(case, None, 0).is_armed
    tried = try_arming(case, "flipped_sign", 1)
    assert not tried.is_armed and tried.is_named, tried


def test_a_braked_joint_is_refused():
    case = draw(1, None, payload=0.0)
    case = replace(case, gap=case.gap.plus(fx.Friction(dry={"panda_joint2": 80.0})))
    with rig_of(case) as rig:
        assert "panda_joint2 does not move" in rig.arm().message


def test_a_heavy_load_is_carried_once_the_file_declares_it():
    case = draw(0, None, payload=12.0)
    with rig_of(case) as rig:
        assert "payload_mass" in rig.arm().message
    declared = edited(case.robot, adaptation={"payload_mass": 12.0})
    with rig_of(replace(case, robot=declared)) as rig:
        assert rig.arm().ok


def test_stop_cuts_the_test_off_and_the_arm_is_held():
    with rig_of(draw(1, None)) as rig:
        rig.run(0.4)
        rig.monitor.test_and_arm(rig.now)
        rig.run(0.8)
        assert not rig.monitor.reset(rig.now).ok
        assert rig.monitor.stop(rig.now).ok
        rig.run(1.0)
        assert rig.monitor.mode is Mode.FALLBACK and not rig.monitor.verdict.ok
        assert rig.travel() < 0.1 and not rig.monitor.danger


def test_after_a_failed_test_a_reset_gives_no_feedback_and_a_fall_is_stopped():
    case = draw(1, None)
    case = replace(case, robot=edited(case.robot, command={"adds_gravity": False}))
    driver = Driver.of(case.robot)
    driver.commands[3, 3] = -1.0
    with rig_of(case, driver) as rig:
        assert not rig.arm().ok
        rig.run(0.2)
        assert "no feedback holds" in rig.monitor.reset(rig.now).message
        since = len(rig.path) - 1
        rig.run(0.5)
        assert rig.travel(since) == 0  # its brake stays on until a command comes
        rig.target.step(0 * case.pose)
        rig.run(1.0)
        assert rig.monitor.danger and 0 < rig.travel(since) < 0.2
        assert rig.monitor.reset(rig.now).ok and not rig.monitor.danger


@pytest.mark.parametrize("seed", range(3))
def test_a_right_file_arms_with_no_payload(seed):
    tried = try_arming(draw(seed, None, payload=0.0), None, seed)
    assert tried.is_armed and tried.travel < 0.1, tried


@pytest.mark.parametrize("kind", ["effort", "position"])
def test_a_wrist_whose_encoder_is_frozen_is_not_pushed_far(kind):
    case = draw(0, None, payload=0.0)
    case = case if kind == "effort" else with_servos(case)
    driver = replace(Driver.of(case.robot), frozen=(6,), reads_still=True)
    with rig_of(case, driver) as rig:
        verdict = rig.arm()
        assert not verdict.ok and "joint_7" in verdict.message and rig.travel() < 0.3


@pytest.mark.parametrize("seed", [0, 3, 6])
def test_an_upright_arm_arms(seed):
    """Its tool lies on the axes of some joints, whose torques then say nothing of a payload."""
    case = draw(seed, None, payload=0.0)
    tried = try_arming(replace(case, pose=0 * case.pose), None, seed)
    assert case.name == "iiwa" and tried.is_armed and tried.travel < 0.1, tried


def test_the_answer_says_when_the_pose_hides_the_gravity_flag():
    case = draw(0, None, payload=0.0)
    for pose, is_hidden in ((case.pose, False), (0 * case.pose, True)):
        with rig_of(replace(case, pose=pose)) as rig:
            verdict = rig.arm()
            assert verdict.ok and ("adds_gravity" in verdict.message) == is_hidden


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"lower": [-170.0] * 7, "upper": [170.0] * 7}, "has the range [-170, 170]"),
        ({"max_velocity": [85.0] * 7}, "max_velocity of 85"),
        ({"max_effort": [3000.0] * 7}, "max_effort of 3000"),
    ],
)
def test_limits_that_contradict_the_description_fail(iiwa, changes, words):
    finding = check_settings(with_joints(iiwa, **changes))
    assert finding.status == "fail" and words in finding.detail


@pytest.mark.parametrize("field", ["max_input_age", "driver_timeout", "braking_time"])
def test_a_time_in_milliseconds_fails(iiwa, field):
    assert f"safety.{field} is 100 s" in check_settings(edited(iiwa, safety={field: 100})).detail


def test_grams_and_degrees_fail(iiwa, stool):
    grams = edited(iiwa, adaptation={"payload_mass": 1500})
    assert "payload_mass is 1500 kg" in check_settings(grams).detail
    assert "max_tilt is 45 rad" in check_settings(edited(stool, base={"max_tilt": 45})).detail


def test_shipped_files_pass_and_init_writes_gentle_speeds(tmp_path):
    for name in set(shipped_robots()) - {
        "fr3_real",
        "ur5e_real",
    }:  # they need their vendors' files
        assert check_settings(load_robot(name)).status == "pass", name
    path = tmp_path / "robot.yaml"
    path.write_text(draft_robot_file("package://pybullet_data/kuka_iiwa/model.urdf", path).text())
    assert check_settings(robot := load_robot(path)).status == "pass"
    assert np.all(robot.max_velocity == 1.5)
