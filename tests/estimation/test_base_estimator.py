from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import yaml

from nextstate.core.ticks import Measurement, State
from nextstate.estimation.base.estimator import BaseEstimator
from nextstate.policy.learned.goals import Goal
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.policy.planner import Planner
from nextstate.robot.robot import load_robot
from nextstate.sim.engine import Drive, make_engine
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target

MEMS = [
    fx.ImuError(
        orientation=0.002,
        angular_velocity=0.005,
        acceleration=0.05,
        acceleration_bias=(0.05, -0.05, 0.08),
    ),
    fx.SensorNoise(position=5e-4, velocity=0.05),
]
FEET = {
    "sphere": 'type="sphere" size=".03"',
    "capsule": 'type="capsule" size=".02 .03" euler="0 90 0"',
    "box": 'type="box" size=".04 .02 .01"',
    "cylinder": 'type="cylinder" size=".03 .01"',
    "mesh": 'type="mesh" mesh="wedge"',
}


def table(folder, foot="sphere", **base):
    """Four legs that swing at the hip and slide at the knee."""
    legs = "".join(
        f'<body pos="{x} {y} 0"><joint name="hip{i}" axis="0 1 0"/>'
        '<geom size=".03" contype="0" conaffinity="0"/>'
        f'<body pos="0 0 -.25"><joint name="knee{i}" type="slide"/><geom {FEET[foot]} mass=".3"/>'
        "</body></body>"
        for i, (x, y) in enumerate([(0.3, 0.2), (0.3, -0.2), (-0.3, 0.2), (-0.3, -0.2)])
    )
    (folder / "table.xml").write_text(
        '<mujoco><asset><mesh name="wedge" vertex=".04 0 0 -.03 .03 0 -.03 -.03 0 0 0 .04"/>'
        '</asset><worldbody><body name="top"><freejoint/>'
        f'<geom type="box" size=".3 .2 .02" mass="8"/>{legs}</body></worldbody></mujoco>'
    )
    limits = {"lower": -1, "upper": 1, "max_velocity": 50, "max_effort": 500, "rotor_inertia": 0.02}
    joints = [
        {"name": f"{name}{i}", "stiffness": stiffness, "damping": stiffness / 30, **limits}
        for i in range(4)
        for name, stiffness in (("hip", 60), ("knee", 2000))
    ]
    spec = {
        "name": "table",
        "description": "table.xml",
        "floating_base": True,
        "base": base,
        "rate": 50,
        "command": {"kind": "position"},
        "joints": joints,
        "safety": {"fallback": "damp"},
        "policy": {"kind": "python", "entry_point": "builtins:object"},
    }
    (folder / "table.yaml").write_text(yaml.safe_dump(spec))
    return load_robot(folder / "table.yaml")


def sway(time, _):
    return np.tile([0.2 * np.sin(5 * time), 0.03 * np.sin(8 * time)], 4)


def record(robot, act, seconds, effects=(), engine="mujoco"):
    """What a real robot would report, and the true bases."""
    target = Target(make_engine(engine, robot), Gap(effects=list(effects)))
    target.reset(3)
    measurements, bases = [], []
    for tick in range(round(seconds / robot.period)):
        time, state = tick * robot.period, target.measure()
        measurements.append(Measurement(tick, time, replace(state, base=None), imu=target.imu()))
        bases.append(target.true_state().base.row())
        target.step(act(time, state))
    target.close()
    return measurements, np.array(bases)


def estimates(estimator, measurements):
    return np.array([estimator.complete(each).state.base.row() for each in measurements])


def errors(estimated, true):
    """RMS, of the height and of the velocity."""
    squares = (estimated - true) ** 2
    return np.sqrt(squares[:, 2].mean()), np.sqrt(squares[:, 7:10].sum(1).mean())


@pytest.fixture(scope="module")
def swaying(tmp_path_factory):
    robot = table(tmp_path_factory.mktemp("table"))
    return robot, *record(robot, sway, 3.0, MEMS)


@pytest.mark.parametrize("foot", FEET)
def test_follows_a_base_on_any_shape_of_foot(tmp_path, foot):
    robot = table(tmp_path, foot)
    measurements, true = record(robot, sway, 2.0, MEMS)
    height, velocity = errors(estimates(BaseEstimator(robot), measurements), true)
    assert np.abs(true[:, 7]).max() > 0.2
    assert height < 0.002
    assert velocity < 0.03


@pytest.mark.parametrize(
    ("name", "engine", "seconds", "most"),
    [
        ("hopper", "mujoco", 4.0, (0.006, 0.15)),
        ("hopper", "pybullet", 2.0, (0.01, 0.08)),
        ("half_cheetah", "mujoco", 6.0, (0.02, 0.4)),
    ],
)
def test_follows_a_runner_through_flight(name, engine, seconds, most):
    robot = load_robot(name)
    policy, goal = LearnedPolicy(robot), Goal(0.0, np.zeros(3), np.zeros(3))
    measurements, true = record(robot, lambda _, s: policy.act(s, goal), seconds, MEMS, engine)
    estimated = estimates(BaseEstimator(robot), measurements)
    assert true[:, 7].max() > 1.0
    np.testing.assert_array_less(errors(estimated, true), most)
    assert not estimated[:, [1, 3, 5, 8, 10, 12]].any()


def test_brief_contacts_bound_the_drift():
    robot = load_robot("half_cheetah")
    policy, goal = LearnedPolicy(robot), Goal(0.0, np.zeros(3), np.zeros(3))
    drift = fx.ImuError(acceleration_bias=(0.5, 0, 0), start=1.0)  # 9.5 m/s by the end
    measurements, true = record(robot, lambda _, s: policy.act(s, goal), 20.0, [drift])
    estimated = estimates(BaseEstimator(robot), measurements)
    assert np.abs(estimated[:, 7] - true[:, 7]).max() < 5.0


@pytest.mark.parametrize("start", [0.0, 0.7])
def test_learns_gravity(swaying, start):
    robot = swaying[0]
    measurements, true = record(robot, sway, 2.5, [fx.Gravity(scale=1.5, start=start), *MEMS])
    estimator = BaseEstimator(robot)
    settled = slice(75 if start else 0, None)
    height, velocity = errors(estimates(estimator, measurements)[settled], true[settled])
    assert estimator.gravity == pytest.approx(1.5 * 9.81, abs=0.2)
    assert height < 0.002
    assert velocity < 0.03


def test_the_simulator_predicts_the_joints_from_the_estimate(swaying):
    robot = swaying[0]
    measurements, _ = record(robot, sway, 1.5)
    estimator, source = BaseEstimator(robot), make_engine("mujoco", robot)
    misses, changes = [], []
    for now, then in pairwise(measurements):
        source.set_state(estimator.complete(now).state)
        source.drive(Drive(sway(now.stamp, None)))
        misses.append(source.read_state().velocity - then.state.velocity)
        changes.append(then.state.velocity - now.state.velocity)
    assert np.linalg.norm(misses) < 0.1 * np.linalg.norm(changes)


def test_finds_the_floor_after_a_drop_from_the_gantry(tmp_path):
    robot = table(tmp_path, height=0.4)
    measurements, true = record(robot, lambda t, s: sway(t, s) if t > 0.2 else None, 2.0, MEMS)
    estimated = estimates(BaseEstimator(robot), measurements)
    np.testing.assert_array_less(errors(estimated[50:], true[50:]), (0.002, 0.03))


def test_starts_on_a_moving_robot(swaying):
    robot, measurements, true = swaying
    estimated = estimates(BaseEstimator(robot), measurements[32:])
    np.testing.assert_array_less(errors(estimated[40:], true[72:]), (0.002, 0.04))


def with_imu(measurement, **changes):
    return replace(measurement, imu=replace(measurement.imu, **changes))


FAULTS = {
    "no imu": lambda m: replace(m, imu=None),
    "nan acceleration": lambda m: with_imu(m, acceleration=np.full(3, np.nan)),
    "zero quaternion": lambda m: with_imu(m, orientation=np.zeros(4)),
    "infinite joints": lambda m: replace(m, state=replace(m.state, velocity=np.full(8, np.inf))),
    "nan stamp": lambda m: replace(m, stamp=np.nan),
    "repeated stamp": lambda m: replace(m, stamp=0.98),
    "knock": lambda m: with_imu(m, acceleration=m.imu.acceleration + np.array([8.0, -5.0, 4.0])),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_recovers_from_bad_readings(swaying, fault):
    robot, measurements, true = swaying
    damaged = [FAULTS[fault](m) if 50 <= m.tick < 58 else m for m in measurements]
    estimated = estimates(BaseEstimator(robot), damaged)
    assert np.isfinite(estimated).all()
    np.testing.assert_array_less(errors(estimated[100:], true[100:]), (0.002, 0.04))


def test_stays_finite_on_nonsense(swaying):
    robot, measurements, _ = swaying
    rng = np.random.default_rng(0)

    def scrambled(m):
        state = State(rng.normal(0, 1, 8), rng.normal(0, 10.0 ** rng.integers(-2, 4), 8))
        return replace(with_imu(m, acceleration=rng.normal(0, 1000, 3)), state=state)

    assert np.isfinite(estimates(BaseEstimator(robot), map(scrambled, measurements))).all()


def test_bridges_missing_ticks_and_uneven_stamps(swaying):
    robot, measurements, true = swaying
    rng = np.random.default_rng(0)
    kept = [m for m in measurements if m.tick == 0 or rng.random() > 0.2]
    uneven = [replace(m, stamp=m.stamp + rng.uniform(-0.002, 0.002)) for m in kept]
    estimated = estimates(BaseEstimator(robot), uneven)
    np.testing.assert_array_less(errors(estimated, true[[m.tick for m in kept]]), (0.002, 0.05))


def test_tick_zero_and_a_clock_that_goes_back_start_afresh(swaying):
    robot, measurements, _ = swaying
    estimator = BaseEstimator(robot)
    first = estimates(estimator, measurements[:40])
    assert np.array_equal(estimates(estimator, measurements[:40]), first)
    counting_on = [replace(m, tick=m.tick + 40) for m in measurements[:40]]
    assert np.array_equal(estimates(estimator, counting_on), first)


@pytest.mark.parametrize(("state", "is_replaced"), [("estimate", True), ("odom", False)])
def test_the_planner_replaces_the_base_unless_told_to_use_odometry(state, is_replaced):
    robot = load_robot("hopper")
    base = robot.spec.base.model_copy(update={"state": state})
    robot.spec = robot.spec.model_copy(update={"base": base})
    target = Target(make_engine("mujoco", robot), Gap())
    true = target.measure()
    odometry = replace(true, base=replace(true.base, position=np.array([0.0, 0.0, 9.0])))
    planner = Planner(make_engine("mujoco", robot))
    desired = planner.desire(Measurement(0, 0.0, odometry, imu=target.imu()))
    expected = true.base.position[2] if is_replaced else 9.0
    assert desired.measurement.state.base.position[2] == pytest.approx(expected, abs=1e-3)
    assert desired.start.base.position[2] == pytest.approx(expected, abs=1e-3)
