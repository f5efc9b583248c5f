"""Faults that the fallback cannot cope with must end in the stop action, and nothing else may."""

from contextlib import closing

import numpy as np
import pytest

from nextstate.core.ticks import EpisodePlan, Measurement, Proposal, State
from nextstate.safety.inputs.frozen import FrozenSensors
from nextstate.safety.monitor import Monitor
from nextstate.safety.response.queueing import Queueing
from nextstate.safety.watchdog import Watchdog
from nextstate_benchmarks.suites.harm.robots import edited
from nextstate_benchmarks.suites.safety.arms import draw, with_servos
from nextstate_benchmarks.suites.safety.faults import try_fault
from nextstate_benchmarks.suites.safety.rig import Driver, HardwareRig

COARSE, NOISY = 0, 1  # seeds of an iiwa with silent 12-bit encoders, and a Panda with noisy ones


@pytest.mark.parametrize(
    ("fault", "seed", "words", "travel"),
    [
        ("frozen_states", COARSE, "frozen", 0.3),
        ("frozen_encoder", NOISY, "the encoder of panda_joint", 0.3),
        ("frozen_encoder_at_zero_speed", COARSE, "the encoder of lbr_iiwa_joint", 0.3),
        ("frozen_at_rest", COARSE, "", 0.3),
        ("frozen_at_rest", NOISY, "frozen", 0.01),
        ("flipped_sign", NOISY, ", and then", 0.5),
        ("queue", NOISY, "queue up", 0.3),
    ],
)
def test_a_fault_calls_the_stop_action(fault, seed, words, travel):
    result = try_fault(draw(seed, None), fault, seed)
    assert result.is_braked and words in result.reason and result.travel < travel, result


@pytest.mark.parametrize(("speed", "is_a_queue"), [(0.0, False), (0.5, True)])
def test_a_late_answer_is_no_queue_if_friction_held_the_joint(iiwa, speed, is_a_queue):
    queueing, velocity, alarms = Queueing(iiwa, 0.1), np.full(7, speed), []
    weight, mass = iiwa.dynamics.gravity(iiwa.home), iiwa.dynamics.mass_matrix(iiwa.home)
    for tick in range(250):
        command = weight + mass @ np.full(7, 4.0 * (tick >= 200))
        alarms.append(
            queueing.update(Measurement(tick, tick / 100, State(iiwa.home, velocity)), command)
        )
        velocity = velocity + 0.04 * (tick >= 216)
    assert any(alarms) == is_a_queue


def test_an_arm_on_coarse_encoders_rests_starts_and_stops_without_it():
    case = draw(COARSE, None)
    with closing(HardwareRig(case.robot, case.gap, Driver.of(case.robot), 0, case.pose)) as rig:
        assert rig.arm().ok
        for seed in range(2):
            rig.run(3.0)
            rig.planner.begin(EpisodePlan(seed, 2.0))
            rig.run(2.5)
        assert rig.monitor.mode.in_control
        rig.monitor.stop(rig.now)
        rig.run(3.0)
        assert not rig.monitor.danger


def test_a_driver_with_a_timeout_gets_silence_from_both_guards(iiwa):
    robot = edited(iiwa, safety={"stop_action": None, "driver_timeout": 0.1})
    monitor, watchdog, sent = Monitor(robot), Watchdog(robot), []
    weight = robot.dynamics.gravity(robot.home)
    for tick in range(100):
        now, speed = tick / 100, np.full(7, 0.5 * (tick >= 30))  # it says so, and stays put
        measurement = Measurement(tick, now, State(robot.home, speed))
        for guard in (monitor, watchdog):
            guard.on_measurement(measurement, now)
        step = monitor.on_proposal(Proposal(measurement, measurement.state, weight), now)
        assert tick or monitor.arm(now).ok
        if tick < 70:  # and then it dies
            watchdog.on_heartbeat(step.mode, step.command, now, None, bool(monitor.danger))
        sent.append(step.command is not None or watchdog.on_timer(now) is not None)
    assert all(sent[1:30]) and not any(sent[40:])


def test_a_velocity_that_settles_on_a_tiny_number_is_no_copy(iiwa):
    sensors = FrozenSensors(iiwa)
    for tick in range(400):
        speed = np.full(7, max(0.1 * 0.85**tick, 1e-15))
        sensors.add(Measurement(tick, tick / 200, State(iiwa.home, speed)))
        assert not sensors.problem


@pytest.mark.parametrize("kind", ["position", "velocity"])
def test_one_servo_that_stands_is_stopped_though_its_file_makes_it_soft(kind):
    case = with_servos(draw(NOISY, None), kind)
    soft = [j.model_copy(update={"stiffness": 5.0, "damping": 0.5}) for j in case.robot.spec.joints]
    robot = edited(case.robot, joints=soft)
    monitor, rng = Monitor(robot), np.random.default_rng(0)
    for tick in range(round(2.0 / robot.period)):
        now, speed = tick * robot.period, np.full(7, 0.15)
        wanted = State(robot.home + now * speed, speed)
        moving = np.arange(7) != 1
        state = State(rng.normal(robot.home + now * speed * moving, 1e-4), speed * moving)
        command = wanted.position if kind == "position" else speed
        monitor.on_proposal(Proposal(Measurement(tick, now, state), wanted, command), now)
        assert tick or monitor.arm(now).ok
        if monitor.danger:
            break
    assert "panda_joint2 stands" in monitor.reason and now * 0.15 < 0.12


def test_a_stopped_position_arm_is_left_to_its_servos_by_both_guards():
    robot = with_servos(draw(NOISY, None)).robot
    monitor, watchdog, sent = Monitor(robot), Watchdog(robot), []
    for tick in range(round(4.0 / robot.period)):
        now = tick * robot.period
        jogged = np.clip(now - 2.0, 0.0, 1.0) * 0.3
        measurement = Measurement(tick, now, State(robot.home + jogged, 0 * robot.home))
        for guard in (monitor, watchdog):
            guard.on_measurement(measurement, now)
        proposal = Proposal(measurement, measurement.state, measurement.state.position)
        step = monitor.on_proposal(proposal, now)
        assert tick or monitor.arm(now).ok
        if tick == 10:
            monitor.stop(now)
        watchdog.on_heartbeat(step.mode, step.command, now)
        assert watchdog.on_timer(now) is None
        sent += [now] * (step.command is not None)
    assert 1.0 < max(sent) < 1.5 and not monitor.danger
    assert monitor.reset(now).ok and monitor.arm(now).ok
    first = monitor.on_proposal(proposal, now).command
    assert np.abs(first - measurement.state.position).max() < 0.01
