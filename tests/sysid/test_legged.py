"""The offline tools on a quadruped that trots on the spot, or hangs."""

import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import yaml
from gap_tools import run, save_table

from nextstate.control.model_files import load_model
from nextstate.core.errors import InputError
from nextstate.core.ticks import Base
from nextstate.logs.log import Log
from nextstate.robot.drafting.robot_file import draft_robot_file
from nextstate.robot.robot import Robot, load_robot
from nextstate.runtime.preflight.base import check_base
from nextstate.runtime.preflight.settings import check_settings
from nextstate.runtime.preflight.survey import Survey
from nextstate.safety.limits import Limits
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target
from nextstate.sysid.excitation.hanging_file import hanging_robot_file, with_described_limits
from nextstate.sysid.gap.measurement import GapRequest, measure_gap
from nextstate.sysid.offline.families import Family
from nextstate.sysid.offline.floor_fit import as_supported
from nextstate.sysid.offline.identification import identify
from nextstate.sysid.offline.support import has_given_gains, held
from nextstate.sysid.results.findings import summarise
from nextstate.sysid.results.parameter_file import load_deviations, load_parameters

GAINS = np.array([0.75] * 3 + [0.9] * 9)
EFFECTS = fx.Delay(seconds=0.012), fx.MotorGain(gain=GAINS.tolist()), fx.Friction(dry=0.2)
BASE_COLUMNS = "x y z qx qy qz qw vx vy vz wx wy wz".split()  # noqa: SIM905


def record(robot, seconds, *effects, wander=0.04):
    """Diagonal legs fold in turn, and every joint wanders a little."""
    time = robot.period * np.arange(round(seconds / robot.period))
    paces = np.random.default_rng(0).uniform(3, 18, 12)
    folding = np.maximum(np.sin(21 * time[:, None] + np.pi * np.array([0, 1, 1, 0])), 0)
    motion = np.kron(folding, [0, 0.25, -0.5]) + wander * np.sin(paces * time[:, None])
    command = robot.home + np.minimum(time, 1)[:, None] * motion
    gap = Gap().plus(*EFFECTS, fx.SensorNoise(position=1e-4), *effects)
    with closing(Target(make_engine("mujoco", robot), gap)) as target:
        states = []
        for each in command:
            states.append(target.measure())
            target.step(each)
    base = np.array([each.base.row() for each in states]) if robot.has_free_base else None
    position, velocity = np.array([[each.position, each.velocity] for each in states]).swapaxes(
        0, 1
    )
    return Log("dog", robot.joints, time, position, velocity, command=command, base=base)


def interval(summary, term):
    return np.array([x["interval"] for x in summary["parameters"] if x["term"] == term]).T


@pytest.fixture(scope="module")
def dog(dog, write_dog):
    """Stiff enough to stay up without feedback."""
    gains = {"stiffness": 70, "damping": 2}
    return write_dog(joints=[j.model_dump(exclude_unset=True) | gains for j in dog.spec.joints])


@pytest.fixture(scope="module")
def trot(dog):
    return record(dog, 12.0, fx.Payload(mass=1.5, offset=(0, 0, 0)))


@pytest.fixture(scope="module")
def hanging(dog):
    return record(held(dog), 6.0, wander=0.25)


def test_a_walk_gives_each_motor_the_delay_the_load_and_a_model(
    dog, trot, tmp_path, capsys, without_network
):
    table, out = save_table(trot, tmp_path / "trot.csv"), tmp_path / "out"
    header = ",".join([table.read_text().split("\n")[0], *(f"base.{x}" for x in BASE_COLUMNS)])
    columns = np.column_stack([trot.time, trot.position, trot.command, trot.base])
    np.savetxt(table, columns, delimiter=",", header=header, comments="")
    status, text, _ = run(capsys, "identify", table, "--robot", dog.path, "--out", out, "--json")
    summary, found = json.loads(text), load_parameters(out, dog)
    assert status == 0 and summary["support"] == "walking"
    assert found.gain == pytest.approx(GAINS, rel=0.05)
    assert (found.stiffness == 70).all() and (found.damping == 2).all()
    low, high = interval(summary, "delay")
    assert 0.009 < low < 0.012 < high < 0.015
    low, high = summary["trunk"]["mass_interval"]
    assert 6.5 < low < 7.5 < high < 8.5
    assert {"motor gain", "delay"} <= {each["cause"] for each in summary["causes"]}
    deviations = load_deviations(out, dog)
    assert (deviations["gain"] > 0).all() and not deviations["stiffness"].any()
    model = load_model(out, dog)
    assert model.timing.delay_time(dog.period) == pytest.approx(0.012, abs=0.002)

    gap = measure_gap(dog, replace(trot, source="other"), GapRequest(identified=found)).summary
    assert gap["overall"]["after"]["multi_step"] < 0.4 * gap["overall"]["before"]["multi_step"]
    assert gap["likeliest_cause"] in ("delay", "motor gain")


def test_a_hanging_robot_keeps_its_given_gains(dog, hanging):
    result = identify(as_supported(dog, [hanging]), [hanging])
    summary = summarise(result)
    assert summary["support"] == "hanging" and summary["given_servo"]["stiffness"] == [70] * 12
    assert result.full.parameters.gain == pytest.approx(GAINS, rel=0.08)  # from six seconds
    low, high = interval(summary, "delay")
    assert 0.008 < low < 0.012 < high < 0.016


def test_the_logs_tell_how_the_robot_is_supported(dog, trot, hanging):
    with pytest.raises(InputError, match="no IMU"):
        as_supported(dog, [replace(trot, base=None)])
    assert as_supported(held(dog), [trot, hanging]).has_free_base
    on_its_side = np.tile(Base.upright(0.3).row(), (len(hanging.time), 1))
    on_its_side[:, 3:7] = np.sin(0.25), 0, 0, np.cos(0.25)
    tilted = as_supported(dog, [replace(hanging, base=on_its_side)])
    assert not tilted.has_free_base and tilted.spec.mounting.rpy == pytest.approx((0.5, 0, 0))


def test_gains_that_init_guessed_are_not_trusted(dog):
    path = dog.description.path
    guessed = draft_robot_file(str(path), path.with_name("new.yaml"), kind="position").spec
    assert has_given_gains(dog) and not has_given_gains(Robot(guessed, dog.description, path))


def test_a_walkers_hanging_file_has_the_tracker_in_any_folder(dog, tmp_path):
    (path := tmp_path / "hanging.yaml").write_text(hanging_robot_file(dog))
    robot = load_robot(path)
    assert not robot.has_free_base and robot.spec.joints == dog.spec.joints
    (finding,) = check_base(robot, Survey("0", "/", "", "", ""))
    (refusal,) = check_base(held(dog), Survey("0", "/", "", "", ""))
    assert (finding.status, refusal.status) == ("warn", "fail")
    assert "policies" not in yaml.safe_load(path.read_text())


def test_a_hanging_file_passes_the_checks_with_limp_legs_and_a_trainers_limits(write_dog, tmp_path):
    joints = [each.model_dump() | {"max_velocity": 100} for each in write_dog().spec.joints]
    walker = with_described_limits(write_dog(joints=joints))
    (path := tmp_path / "hanging.yaml").write_text(hanging_robot_file(walker))
    robot = load_robot(path)
    assert check_settings(robot).status == "pass"
    assert Limits(robot).refusal(robot.at_rest(robot.upper + 0.02)) is None
    assert "beyond its position limits" in Limits(robot).refusal(robot.at_rest(robot.upper + 0.2))


def test_a_familys_slopes_are_its_derivative():
    family, at = Family(np.array([1, 2, 4]), 0.3, 0.03), np.array([9.0, 0.5, -3.0, 9.0, 1.0])
    moved = [family.changes(at + 1e-6 * np.eye(5)[i]) - family.changes(at) for i in family.entries]
    assert family.slopes(at) == pytest.approx(1e6 * np.transpose(moved), abs=1e-5)
