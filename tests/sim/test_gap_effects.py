"""Each effect of a gap against what it should do to a table with an arm and a weight on it."""

import math
from contextlib import closing

import numpy as np
import pytest
from engine_rigs import ARM_INERTIA, TABLE, rig, skip_unless_installed
from scipy.spatial.transform import Rotation

from nextstate.sim.engine import make_engine
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target

G = 9.81
TICK = 0.01
FLOATING = ["pybullet floating", "mujoco floating", "gazebo floating"]
on_a_floor = pytest.mark.parametrize("engine", FLOATING, indirect=True)
on_one_engine = pytest.mark.parametrize("engine", ["mujoco floating"], indirect=True)


@pytest.fixture(scope="module", params=["pybullet", "mujoco", "gazebo", *FLOATING])
def engine(request, tmp_path_factory):
    name, *floats = request.param.split()
    skip_unless_installed(name)
    with closing(make_engine(name, rig(tmp_path_factory.mktemp("rig"), TABLE, bool(floats)))) as it:
        yield it


def target_with(engine, *effects):
    return Target(engine, Gap(effects=list(effects)))


def run(target, torque, ticks, lift=G):
    """The state after some ticks of torque on the arm, with the weight held up."""
    for _ in range(ticks):
        target.step(np.array([torque, lift]))
    return target.true_state()


def felt_torques(target, torques):
    """What the arm's acceleration says acted on it over each tick."""
    speeds = [target.true_state().velocity[0], *(run(target, u, 1).velocity[0] for u in torques)]
    return np.diff(speeds) * ARM_INERTIA / TICK


def test_gravity_scale_and_tilt_compose_in_any_order_from_their_start(engine):
    tilt, moon = fx.Tilt(roll=0.2, start=0.1), fx.Gravity(vector=(0, 0, -4), start=0.1)
    target = target_with(engine, tilt, fx.Gravity(scale=2, start=0.1), moon)
    run(target, 0, 10)
    assert target.true_state().velocity[1] == pytest.approx(0, abs=0.01)
    rise = (G - 8 * math.cos(0.2)) * 0.2
    assert run(target, 0, 20).velocity[1] == pytest.approx(rise, abs=0.01)


def test_mass_its_centre_a_payload_and_rotors_add_up(engine):
    target = target_with(
        engine,
        fx.Mass(scale=2),
        fx.Mass(link="arm", shift=(0.1, 0, 0)),
        fx.Payload(link="arm", mass=0.5, offset=(0, 0.2, 0)),
        fx.RotorInertia(inertia={"turn": 0.004}),
        fx.RotorInertia(inertia={"lift": 1.0}),
    )
    run(target, 0, 15, lift=2 * G)  # a floating table settles
    before, after = target.true_state(), run(target, 0.06, 10, lift=2 * G + 3)
    assert (after.velocity - before.velocity) == pytest.approx([0.1, 0.1], rel=0.03)


def test_dry_and_viscous_friction_slow_a_joint_until_their_end(engine):
    target = target_with(engine, fx.Friction(dry=[0.3, 0], viscous=[0.2, 0], end=0.4))
    assert run(target, 1.0, 40).velocity[0] == pytest.approx(3.5, rel=0.01)
    assert felt_torques(target, [1.0]) == pytest.approx([1.0], rel=0.01)


def test_stiction_holds_up_to_its_threshold_lets_go_and_holds_again(engine):
    target = target_with(engine, fx.Stiction(effort=[1.0, 0]), fx.Friction(dry=[0.5, 0]))
    assert abs(run(target, 1.45, 10).position[0]) < 1e-4
    assert felt_torques(target, [1.55] * 5)[-1] == pytest.approx(1.05, rel=0.01)
    assert felt_torques(target, [0.0] * 2) == pytest.approx([-0.5, -0.5], rel=0.01)
    stopped = run(target, 0, 12).position[0]
    assert run(target, -1.45, 10).position[0] == pytest.approx(stopped, abs=1e-4)


def test_a_rotor_crosses_its_play_alone_and_keeps_its_momentum(engine):
    target = target_with(engine, fx.Backlash(play=[0.1, 0]))
    # At 10 rad/s^2 it reaches the flank after 0.1 s.
    assert abs(run(target, 0.02, 9).position[0]) < 1e-6
    assert target.measure().position[0] == pytest.approx(0.0405, rel=0.07)
    assert target.measure().velocity[0] == pytest.approx(0.9, rel=0.01)
    assert run(target, 0.02, 11).velocity[0] == pytest.approx(0.4, rel=0.01)
    assert run(target, -0.02, 13).velocity[0] == pytest.approx(0.4, rel=0.01)  # it coasts
    state = run(target, -0.02, 7)
    assert state.velocity[0] == pytest.approx(0, abs=0.005)
    assert target.measure().position[0] - state.position[0] == pytest.approx(-0.05)


@pytest.mark.parametrize("name", ["pybullet", "mujoco"])
@pytest.mark.parametrize("floats", [False, True])
def test_a_servo_holds_its_rotor_while_the_joint_sags_through_the_play(name, floats, tmp_path):
    robot = rig(tmp_path, TABLE, floats, "position", lift={"stiffness": 2000, "damping": 90})
    with closing(target_with(make_engine(name, robot), fx.Backlash(play=0.02))) as target:
        state = run(target, 0, 35, lift=0)
        assert target.measure().position[1] == pytest.approx(-G / 2000, rel=0.03)
        assert state.position[1] == pytest.approx(-G / 2000 - 0.01, rel=0.03)


def test_gain_heat_delay_and_lag_compose(engine):
    weak = fx.MotorGain(gain=[0.5, 1]), fx.ThermalDrift(gain=[0.6, 1], time_constant=0.1, start=0.1)
    late = fx.Delay(seconds=0.02), fx.Lag(time_constant=0.01)
    felt = felt_torques(target_with(engine, *weak, *late), [0] + [1] * 20)
    assert felt[:4] == pytest.approx([0, 0, 0, 0.5 / math.e], abs=0.002)
    assert felt[[10, 20]] == pytest.approx([0.5, 0.5 * (0.6 + 0.4 / math.e)], abs=0.002)


def test_a_push_acts_from_its_start_to_its_end(engine):
    target = target_with(engine, fx.Push(force=(0, 0, 5), link="weight", start=0.2, end=0.3))
    assert run(target, 0, 20).velocity[1] == pytest.approx(0, abs=0.005)
    assert run(target, 0, 20).velocity[1] == pytest.approx(0.5, abs=0.005)


@on_a_floor
def test_a_table_slides_downhill_once_the_floor_is_slippery(engine):
    target = target_with(engine, fx.Tilt(pitch=0.3), fx.GroundFriction(scale=0.1, start=0.2))
    assert run(target, 0, 20).base.velocity[0] == pytest.approx(0, abs=0.01)
    sliding = G * (math.sin(0.3) - 0.1 * math.cos(0.3))  # the added floor's friction is 1
    assert run(target, 0, 40).base.velocity[0] == pytest.approx(0.4 * sliding, rel=0.05)


@on_one_engine
def test_jitter_stays_in_its_range_and_keeps_commands_in_order(engine):
    ramp = 1e-4 * np.arange(200)
    felt = felt_torques(target_with(engine, fx.Delay(seconds=0.01, jitter=0.04)), ramp)
    ticks_late = (ramp - felt)[10:] / 1e-4
    assert 0.95 < ticks_late.min() < 1.5 and 3.5 < ticks_late.max() < 5.05
    assert np.diff(felt).min() > -1e-6


@on_one_engine
def test_each_motor_noise_keeps_its_own_size_and_time_constant(engine):
    quick = fx.MotorNoise(effort={"turn": 0.01}, time_constant=0.01)
    target = target_with(engine, quick, fx.MotorNoise(effort={"lift": 0.02}, time_constant=0.05))
    noise, felt = [], []
    for _ in range(1500):
        noise.append(target.coming_noise())
        felt.extend(felt_torques(target, [0.0]))
    noise = np.array(noise)
    assert felt == pytest.approx(noise[:, 0], abs=2e-4)
    assert noise.std(axis=0) == pytest.approx([0.01, 0.02], rel=0.15)
    alike = (noise[1:] * noise[:-1]).mean(axis=0) / noise.var(axis=0)
    assert alike == pytest.approx(np.exp([-1, -0.2]), abs=0.07)


@on_one_engine
def test_encoders_are_biased_and_noisy_and_then_quantised(engine):
    target = target_with(
        engine,
        fx.Quantisation(position={"turn": 0.004}, start=0.02),
        fx.EncoderOffset(offset=-0.1, velocity=0.3, start=0.02),
        fx.SensorNoise(position=0.01, velocity=0.05, start=0.02),
    )
    assert np.array_equal(run(target, 0, 1).position, target.measure().position)
    true = run(target, 0, 1)
    readings = np.array([[(s := target.measure()).position, s.velocity] for _ in range(600)])
    errors = readings - [true.position, true.velocity]
    assert errors.mean(axis=(0, 2)) == pytest.approx([-0.1, 0.3], rel=0.03)
    assert errors.std(axis=(0, 2)) == pytest.approx([0.01, 0.05], rel=0.1)
    steps = readings[:, 0] / 0.004
    assert (np.abs(steps - steps.round()).max(axis=0) < 1e-9).tolist() == [True, False]


@on_a_floor
def test_an_imu_on_a_slope_knows_which_way_is_down(engine):
    target = target_with(engine, fx.Tilt(roll=0.1, pitch=-0.2))
    run(target, 0, 30)
    imu, slope = target.imu(), Rotation.from_euler("xyz", [0.1, -0.2, 0])
    assert imu.acceleration == pytest.approx(slope.inv().apply([0, 0, G]), abs=0.02)
    upward = Rotation.from_quat(imu.orientation).apply(imu.acceleration)
    assert upward == pytest.approx([0, 0, G], abs=0.02)


@on_a_floor
def test_an_imu_feels_a_push_and_not_gravity_in_flight(engine):
    target = target_with(engine, fx.Gravity(scale=0), fx.Push(force=(100, 0, 297)))
    run(target, 0, 10, lift=0)
    assert target.imu().acceleration[::2] == pytest.approx([1, 3], rel=0.02)
    target = target_with(engine, fx.Push(force=(0, 0, 5000), end=0.05))
    run(target, 0, 8, lift=0)
    assert target.imu().acceleration == pytest.approx([0, 0, 0], abs=1e-3)


@on_one_engine
def test_imu_errors_have_their_bias_and_spread(engine):
    noise = fx.ImuError(orientation=0.01, angular_velocity=0.02, acceleration=0.03)
    bias = fx.ImuError(
        orientation_bias=(0.1, 0, 0), angular_velocity_bias=(0, 0.2, 0), acceleration_bias=(0, 0, 1)
    )
    target = target_with(engine, noise, bias)
    imus = [target.imu() for _ in range(500)]
    turns = Rotation.from_quat([imu.orientation for imu in imus]).as_rotvec()
    readings = np.array(
        [turns, *zip(*[(i.angular_velocity, i.acceleration) for i in imus], strict=True)]
    )
    assert readings.mean(axis=1) == pytest.approx(np.diag([0.1, 0.2, G + 1]), abs=0.005)
    assert readings.std(axis=1).mean(axis=1) == pytest.approx([0.01, 0.02, 0.03], rel=0.1)


@on_a_floor
def test_a_seed_repeats_a_run_with_every_effect_that_has_a_memory(engine):
    play = fx.Backlash(play=0.01), fx.Stiction(effort=0.1, start=0.05)
    target = target_with(engine, *play, fx.MotorNoise(effort=0.2), fx.Delay(jitter=0.03))

    def episode(seed):
        target.reset(seed)
        return felt_torques(target, np.sin(np.arange(12)))

    first = episode(1)
    assert np.abs(episode(2) - first).max() > 0.1
    assert episode(1) == pytest.approx(first, abs=1e-9)
