"""The monitor and the watchdog on robots that can fall."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nextstate.control.model import Model
from nextstate.core.ticks import (
    DIRECT,
    EpisodePlan,
    Estimate,
    Imu,
    Measurement,
    Mode,
    Outcome,
    Proposal,
    State,
)
from nextstate.robot.robot import Robot, load_robot
from nextstate.robot.spec.safety import SafetySpec
from nextstate.runtime.in_process import InProcessRig
from nextstate.safety.inputs.imu_window import ImuWindow
from nextstate.safety.inputs.pairing import SensorSynchroniser
from nextstate.safety.legged import Damping
from nextstate.safety.limits import Limits
from nextstate.safety.monitor import Monitor
from nextstate.safety.watchdog import Watchdog
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.effects import Push
from nextstate.sim.gaps.gap import Gap

ONES = np.ones(4)


def imu_tilted_by(angle):
    return Imu(Rotation.from_euler("x", angle).as_quat(), np.zeros(3), np.array([0, 0, 9.81]))


class Bench:
    """Feeds a monitor as its node does: joints and IMU first hand, the base only in proposals."""

    def __init__(self, robot):
        self.robot, self.monitor, self.now, self.ticks = robot, Monitor(robot), 0.0, 0

    def tick(self, command=0 * ONES, tilt=0.0, **changes):
        self.ticks += 1
        self.now = self.ticks * self.robot.period
        state = replace(self.robot.at_rest(), **changes)
        joints = Measurement(0, self.now, replace(state, base=None))
        self.monitor.on_measurement(joints, self.now)
        if tilt is not None:
            self.monitor.on_imu(imu_tilted_by(tilt), self.now, self.now)
        proposal = Proposal(Measurement(self.ticks, self.now, state), state, command, 1.0, ONES)
        return self.monitor.on_proposal(proposal, self.now)

    def armed(self):
        self.tick()
        assert self.monitor.arm(self.now).ok
        for _ in range(6):
            self.tick()
        return self


@pytest.mark.parametrize("name", ["hopper", "reacher"])
def test_a_shipped_policy_passes_unchanged(name):
    with closing(InProcessRig(load_robot(name), Gap())) as rig:
        steps = list(rig.steps(EpisodePlan(duration=5.0, layers=DIRECT)))
        assert rig.planner.outcome is Outcome.COMPLETED, rig.monitor.reason
    assert all(np.array_equal(step.command, step.proposed) for step in steps)


def test_an_arms_learned_policy_may_hit_the_stops_only_if_its_file_says_so():
    reacher = load_robot("reacher")
    beyond = State(np.array([0.0, 3.02]), np.zeros(2))
    assert Limits(reacher).violation(beyond) is None
    careful = reacher.spec.model_copy(update={"safety": SafetySpec()})
    robot = Robot(careful, reacher.description, reacher.path)
    assert "position limits" in Limits(robot).violation(beyond)


def test_a_policy_may_lean_on_stops_aim_past_them_and_reverse(stool):
    bench = Bench(stool).armed()
    for sign, position in ((1, 0.5), (-1, 1.02), (1, 1.02)):
        step = bench.tick(1.9 * sign * ONES, position=position * ONES, velocity=15 * ONES)
        assert step.mode is Mode.RUNNING
        np.testing.assert_array_equal(step.command, 1.9 * sign * ONES)
    np.testing.assert_array_equal(step.disturbance, ONES)


@pytest.mark.parametrize("kind", ["effort", "position", "velocity"])
def test_a_wild_command_is_cut_just_where_it_adds_no_torque(write_stool, kind):
    robot = write_stool(kind)
    bench = Bench(robot).armed()
    command = [bench.tick(1e6 * ONES).command for _ in range(15)][-1]
    fleeing = State(robot.upper, robot.max_velocity)
    np.testing.assert_allclose(robot.servo.effort(command, fleeing), robot.max_effort)
    assert [alarm.kind for alarm in bench.monitor.take_alarms()] == ["saturation"]
    assert bench.tick(np.nan * ONES).mode is Mode.FALLBACK


def test_a_rate_limit_in_the_file_still_acts(write_stool):
    bench = Bench(write_stool(joint={"max_rate": 5.0})).armed()
    np.testing.assert_allclose(bench.tick(ONES).command, 0.1)


def test_each_fault_latches_the_fallback(stool):
    base = stool.at_rest().base
    faults = {
        "tilted by 1.20": {"tilt": 1.2},
        "0.05 m high": {"base": replace(base, position=np.array([0, 0, 0.05]))},
        "not finite": {"base": replace(base, orientation=np.full(4, np.nan))},
        "IMU is stale": {"tilt": None},
        "velocity limit": {"velocity": 41 * ONES},
        "jump": {"position": 0.95 * ONES},
    }
    for reason, fault in faults.items():
        bench = Bench(stool).armed()
        for _ in range(6):
            bench.tick(**fault)
        assert bench.tick().mode is Mode.FALLBACK
        assert reason in bench.monitor.reason


def test_only_a_standing_robot_with_an_imu_is_armed(stool):
    refusals = {
        "imu": {"tilt": None},
        "fallen": {"tilt": 2.0},
        "standing": {"position": 0.8 * ONES},
    }
    for reason, fault in refusals.items():
        bench = Bench(stool)
        assert bench.tick(**fault).command is None
        verdict = bench.monitor.arm(bench.now)
        assert not verdict.ok
        assert reason in verdict.message


def test_arming_blends_in_from_the_present_pose_within_a_tenth_of_a_second(stool):
    bench = Bench(stool)
    bench.tick(position=0.4 * ONES)
    assert "does not balance" in bench.monitor.arm(bench.now).message
    commands = [bench.tick(position=0.4 * ONES).command[0] for _ in range(6)]
    assert commands[0] > 0.3
    assert commands == sorted(commands, reverse=True)
    assert commands[-1] == 0


def test_a_push_that_topples_ends_the_episode_in_the_damping_fallback(stool):
    with closing(InProcessRig(stool, Gap(effects=[Push(force=(0, 90, 0), start=0.2)]))) as rig:
        log = rig.run_episode(EpisodePlan(duration=3.0, layers=DIRECT)).log
        assert rig.planner.outcome is Outcome.INTERRUPTED
        assert "fallen" in rig.monitor.reason
        assert stool.scene.has_fallen(rig.target.true_state().base)
        step = rig.tick()
    np.testing.assert_array_equal(step.command, step.measurement.state.position)
    assert log.base.shape == (len(log.time), 13)


@pytest.mark.parametrize("name", ["hopper", "stool"])
def test_the_damper_calms_flailing_limbs_in_the_air_despite_delay(name, write_stool):
    robot = write_stool("effort") if name == "stool" else load_robot(name)
    rest, rng = robot.at_rest((robot.lower + robot.upper) / 2), np.random.default_rng(0)
    high = replace(rest.base, position=np.array([0.0, 0.0, 50.0]))
    start = State(rest.position, rng.uniform(-0.5, 0.5, len(robot.joints)), high)

    def speed_left(share):
        damping, sent = Damping(robot, start), [0 * robot.home] * round(0.035 / robot.period)
        with closing(make_engine("mujoco", robot)) as engine:
            engine.set_state(start)
            for _ in range(round(1.0 / robot.period)):
                sent.append(share * damping.command(Measurement(1, 0.0, engine.read_state())))
                engine.step(sent.pop(0))
            return np.linalg.norm(engine.read_state().velocity)

    assert speed_left(1.0) < min(speed_left(0.0), 0.2 * np.linalg.norm(start.velocity))


def test_the_watchdog_damps_too(stool):
    watchdog, sent = Watchdog(stool), []
    watchdog.on_heartbeat(Mode.RUNNING, ONES, 0.0)
    for now in np.arange(0, 0.3, stool.period):
        watchdog.on_measurement(Measurement(0, now, State(now * ONES, ONES)), now)
        sent.append(watchdog.on_timer(now))
    assert sent[4] is None
    np.testing.assert_array_equal(sent[-1], now * ONES)


def paired(events, in_step=False):
    """Events are a topic and a stamp, 10 ms apart. Gives each state's stamp with its IMU's."""
    pairs = []
    synchroniser = SensorSynchroniser(
        ["imu"], 0.1, lambda s, r: pairs.append((s, r["imu"])), in_step
    )
    for index, (topic, stamp) in enumerate(events):
        if topic == "imu":
            synchroniser.add_reading(topic, stamp, stamp, 0.01 * index)
        else:
            synchroniser.add_state(stamp, stamp, 0.01 * index)
    return pairs


def test_a_state_waits_for_an_imu_that_shares_its_stamps():
    events = [(topic, stamp) for stamp in range(1, 9) for topic in ("joints", "imu")]
    assert paired(events)[-3:] == [(6, 6), (7, 7), (8, 8)]
    assert paired([*events, ("joints", 9), ("joints", 10)])[-2:] == [(9, 8), (10, 8)]
    again = [("joints", 0), ("imu", 0), ("imu", 1), ("joints", 1)] * 2
    assert paired(again, in_step=True) == [(0, 0), (1, 1)] * 2


def test_an_imu_on_its_own_clock_gives_its_latest_until_it_freezes():
    events = [event for k in range(1, 5) for event in (("imu", k + 0.3), ("joints", k))]
    assert paired(events) == [(k, k + 0.3) for k in range(1, 5)]
    frozen = [event for k in range(5, 30) for event in (("imu", 4.3), ("joints", k))]
    assert paired(events + frozen)[-1][0] < 10


def test_a_fast_imus_footfall_counts_once_and_a_slow_imu_is_left_alone():
    window, level = ImuWindow(0.02), imu_tilted_by(0.0)
    blows = [replace(level, acceleration=np.full(3, 100.0 * (k == 13))) for k in range(31)]
    seen = [window.averaged(imu, 0.002 * k).acceleration[2] for k, imu in enumerate(blows)]
    assert seen[10::10] == [0, 10, 0]
    assert all(window.averaged(imu, 0.018 * k) is imu for k, imu in enumerate(blows))


def test_legs_that_do_not_move_latch_the_fallback_before_the_command_winds_up(stool, monkeypatch):
    with closing(InProcessRig(stool, Gap())) as rig:
        monkeypatch.setattr(rig.target, "step", lambda command: None)  # an inactive controller
        steps = list(rig.steps(EpisodePlan(0, 6.0, velocity=(1.0, 0.5, 0.0))))
    assert steps[-1].mode is Mode.FALLBACK
    assert "does not follow" in rig.monitor.reason


def test_a_model_arms_only_once_the_policy_can_know_its_delay(stool):
    bench, model = Bench(stool), replace(Model.untrained(stool), id="trained")
    bench.monitor.load_model(model)
    bench.tick()
    assert "no estimate" in bench.monitor.arm(bench.now).message
    bench.monitor.on_estimate(Estimate(9, model.id, model.values, model.values, model.timing))
    assert bench.monitor.arm(bench.now).ok
