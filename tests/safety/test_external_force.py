"""The force estimate. An arm that stands needs no simulator: its commands follow from statics."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nextstate.control.model import Model
from nextstate.core.ticks import EpisodePlan, Measurement, Mode, State, Step, Touch
from nextstate.robot.robot import load_robot
from nextstate.robot.spec.contact import WrenchSensorSpec
from nextstate.runtime.in_process import InProcessRig
from nextstate.safety.force import estimator
from nextstate.safety.force.contact import ContactCheck
from nextstate.safety.force.estimator import ForceEstimator
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.scene_effects import WrenchSensor
from nextstate_benchmarks.suites.contact.force import ToolPush
from nextstate_benchmarks.suites.harm.robots import edited
from nextstate_benchmarks.suites.safety.arms import Draw, with_servos

NONE, PUSH = np.zeros(6), np.array([12.0, -9.0, 20.0, 0.0, 0.0, 0.0])
LOAD = np.array([0.0, 0.0, -15.0, 0.0, 0.0, 0.0])  # that the file does not tell of
SENSOR = WrenchSensorSpec(topic="wrist", link="lbr_iiwa_link_7")


class Standing:
    """``reported`` and ``sensed`` are the factors by which efforts and a wrist sensor read."""

    def __init__(self, robot, pose=None, commanded=True, reported=None, sensed=None, model=None):
        self.robot, self.commanded, self.reported, self.sensed = robot, commanded, reported, sensed
        self.pose = robot.home if pose is None else pose
        self.estimator, self.tick = ForceEstimator(robot, model), 0
        self.load = NONE if model else LOAD
        self.rng = np.random.default_rng(0)
        self.bear(NONE, 1.5)

    def bear(self, wrench, seconds, elsewhere=0.0):
        robot, state = self.robot, State(self.pose, 0 * self.pose)
        tool, jacobian = robot.tool_pose(self.pose)
        effort = robot.dynamics.gravity(self.pose) - (wrench + self.load) @ jacobian - elsewhere
        link = robot.dynamics.link_pose(self.pose, SENSOR.link)[0]
        torque = wrench[3:] + np.cross(tool[:3, 3] - link.translation, wrench[:3])
        reading = np.append(wrench[:3] @ link.rotation, torque @ link.rotation) + 7.0
        for _ in range(round(seconds / robot.period)):
            noise = self.rng.normal(0.0, 0.02, len(effort))
            state = State(self.pose + 1e-4 * noise, 0.01 * noise)
            measurement = Measurement(
                self.tick,
                self.tick * robot.period,
                state,
                None if self.reported is None else self.reported * (effort + noise),
                sensor_wrench=None if self.sensed is None else self.sensed * (reading + noise[:6]),
            )
            command = robot.servo.command(effort + noise, state) if self.commanded else None
            mode = Mode.FALLBACK if self.commanded else Mode.DISARMED
            external = self.estimator.update(Step(measurement, mode, command))
            self.tick += 1
        return external


def is_near(external, wrench, share=0.2):
    return np.linalg.norm((external.wrench - wrench)[:3]) < share * np.linalg.norm(PUSH)


@pytest.fixture(scope="module")
def servos(iiwa):
    return with_servos(Draw("iiwa", iiwa, Gap(), iiwa.home)).robot


def test_a_lean_shows_for_as_long_as_it_lasts_and_an_unknown_load_does_not(iiwa):
    arm = Standing(iiwa)
    assert is_near(arm.bear(NONE, 0.1), NONE, 0.03)
    assert is_near(arm.bear(PUSH, 7.0), PUSH)
    assert is_near(arm.bear(NONE, 0.2), NONE, 0.03)


def test_it_is_about_30_ms_late(iiwa):
    arm = Standing(iiwa)
    rise = np.array([arm.bear(PUSH, iiwa.period).effort[1] for _ in range(30)])
    # The first of these commands acts only after its tick.
    assert 0.02 < iiwa.period * np.sum(1 - rise[1:] / rise[-1]) + iiwa.period / 2 < 0.04


def test_a_stretched_arm_is_unsure_of_a_force_along_it_and_reports_none(iiwa):
    external = Standing(iiwa, np.full(7, 1e-3)).bear(np.array([0, 0, 30.0, 0, 0, 0]), 0.5)
    assert abs(external.wrench[2]) < 3 and external.deviation[2] > 50


@pytest.mark.parametrize(
    ("is_servo", "commanded", "reported", "source"),
    [
        (False, False, 1.0, estimator.REPORTED),
        (True, True, 1.0, estimator.REPORTED),
        (True, True, None, estimator.DEFLECTION),
        (True, True, 0.1, estimator.DEFLECTION),  # amperes
        (True, True, -1.0, estimator.DEFLECTION),
    ],
)
def test_it_takes_the_signal_that_holds_the_arm(
    iiwa, servos, is_servo, commanded, reported, source
):
    arm = Standing(servos if is_servo else iiwa, None, commanded, reported)
    external = arm.bear(PUSH, 0.5)
    assert arm.estimator.source == source
    assert (np.abs(external.wrench - PUSH) < 2 * external.deviation).all()
    assert is_near(external, PUSH, 0.6 if source == estimator.DEFLECTION else 0.25)


@pytest.mark.parametrize("reported", [None, 0.0, 0.01, np.nan])
def test_an_arm_on_its_brakes_gives_no_estimate(iiwa, reported):
    assert Standing(iiwa, commanded=False, reported=reported).bear(PUSH, 0.2) is None


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_a_wrist_sensor_is_tared_whatever_its_sign_and_its_loss_is_bridged(iiwa, sign):
    arm = Standing(edited(iiwa, wrench_sensor=SENSOR), sensed=sign)
    external = arm.bear(PUSH, 0.5)
    assert arm.estimator.source == estimator.SENSOR
    assert external.wrench == pytest.approx(PUSH, abs=0.15)
    assert (arm.estimator.problem is None) == (sign > 0)
    arm.sensed = None
    assert is_near(arm.bear(PUSH, iiwa.period), PUSH) and "silent" in arm.estimator.problem


@pytest.mark.parametrize(("factor", "words"), [(20.0, "link and unit"), (0.0, "repeats")])
def test_a_wrist_sensor_that_the_joints_belie_is_set_aside(iiwa, factor, words):
    arm = Standing(edited(iiwa, wrench_sensor=SENSOR), sensed=factor)
    arm.bear(2 * PUSH, 1.5)
    assert arm.estimator.source == estimator.COMMANDS and words in arm.estimator.problem


@pytest.mark.parametrize(
    ("is_at_board", "on_tool", "on_elbow", "words"),
    [
        (True, (4, 0, 25), (0, 0, 0), None),
        (True, (0, 0, 70), (0, 0, 0), "presses with"),
        (True, (30, 0, 10), (0, 0, 0), "beside the tool's contact"),
        (True, (0, 0, 10), (-50, 0, 0), "beside the tool's contact"),
        (True, (0, 0, 10), (0, 120, 0), "beside the tool's contact"),  # it is near the first axis
        (False, (0, 0, 15), (0, 0, 0), None),
        (False, (0, 0, -40), (0, 0, 0), None),  # a weight
        (False, (0, 0, 40), (0, 0, 0), "away from the surfaces"),
    ],
)
def test_a_collision_is_told_from_wiping(is_at_board, on_tool, on_elbow, words):
    robot = load_robot("wipe")
    blank = Model.untrained(robot)
    model = replace(blank, id="exact", covariance=1e-6 * blank.covariance, noise=0 * blank.noise)
    arm, check = Standing(robot, model=model), ContactCheck(robot)
    touch = Touch(np.array([0, 0, 10.0, 0, 0, 0]), np.diag([1.0, 1, 0, 0, 0, 1]))
    elsewhere = np.array(on_elbow) @ robot.dynamics.jacobian(robot.home, "lbr_iiwa_link_4")
    for _ in range(20):
        arm.bear(np.array([*on_tool, 0.0, 0, 0]), robot.period, elsewhere)
        check.update(touch if is_at_board else None, arm.estimator)
    assert words in check.problem if words else check.problem is None


def test_in_motion_a_weight_shows_until_it_has_been_carried_for_the_caution_time(iiwa):
    robot = edited(iiwa, wrench_sensor=SENSOR, safety={"caution_time": 2.0})
    gap = Gap().plus(
        fx.Payload(mass=1.5),
        fx.MotorGain(gain=0.85),
        fx.Friction(dry=0.4),
        fx.SensorNoise(position=2e-5, velocity=2e-3),
        WrenchSensor(force_noise=0.1, force_offset=(5.0, -3.0, 8.0)),
    )
    weight = ToolPush(force=(0.0, 0.0, -20.0), start=8.0, end=12.0)
    by_joints = ForceEstimator(edited(robot, wrench_sensor=None))
    with closing(
        InProcessRig(robot, gap.model_copy(update={"effects": [*gap.effects, weight]}))
    ) as rig:
        steps = list(rig.steps(EpisodePlan(1, 12.6)))
    found = [by_joints.update(step) for step in steps]
    for tick, expected in ((790, 0.0), (950, -20.0), (1190, 0.0), (1250, 0.0)):
        assert found[tick].wrench[:3] == pytest.approx([0.0, 0.0, expected], abs=4.0), tick
    # That push is not on the sensor, which only has the payload to carry.
    assert np.abs([step.external.wrench[:3] for step in steps[600:790]]).max() < 1.0
