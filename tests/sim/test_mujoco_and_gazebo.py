"""MuJoCo and Gazebo against rigid-body dynamics, PyBullet and themselves."""

import importlib.util
from contextlib import closing

import numpy as np
import pytest

from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.robot.robot import load_robot
from nextstate.sim.engine import BodyChanges, Load, make_engine

ZERO = np.zeros(7)
GAP = BodyChanges(
    loads=(Load("lbr_iiwa_link_7", 2.0, (0.02, -0.03, 0.1)),),
    dry_friction=np.linspace(3.0, 0.5, 7),
    rotor_inertia=np.linspace(0.3, 0.03, 7),
    gravity=(0.5, 0.0, -10.5),
)


@pytest.fixture(params=["mujoco", "gazebo"])
def name(request):
    if request.param == "gazebo" and importlib.util.find_spec("sdformat14") is None:
        pytest.skip("Gazebo is not installed: ./run setup gazebo")
    return request.param


@pytest.fixture
def engine(name, iiwa):
    with closing(make_engine(name, iiwa)) as engine:
        yield engine


def flat(state):
    return np.concatenate([state.position, state.velocity])


def swing(engine, ticks=60):
    """A loosely controlled motion in which every joint reverses, and sticks if it has friction."""
    robot = engine.robot
    engine.set_state(State(robot.home, ZERO))
    states = []
    for tick in range(ticks):
        state = engine.read_state()
        goal = robot.home + 0.2 * np.sin(0.15 * tick + np.arange(7))
        feedback = np.array([80, 150, 50, 80, 15, 15, 8]) * (goal - state.position)
        engine.step(robot.dynamics.gravity(state.position) + feedback - 2 * state.velocity)
        states.append(flat(engine.read_state()))
    return np.array(states)


def physics_steps(engine, state, effort):
    """The states before each physics step of one tick."""
    seen = []
    engine.set_state(state)
    engine.step(lambda now: (seen.append(now), effort)[1])
    return seen


def torque_error(engine, state, effort):
    """What ``robot.dynamics`` leaves unexplained of the first physics step."""
    dynamics = engine.robot.dynamics
    before, after = physics_steps(engine, state, effort)[:2]
    change = after.velocity - before.velocity
    needed = dynamics.inverse(before.position, before.velocity, change / engine.physics_step)
    return effort - needed - dynamics.damping * change  # both engines damp implicitly


def test_acceleration_is_that_of_the_rigid_body_dynamics(engine):
    rng = np.random.default_rng(0)
    for _ in range(10):
        state = State(*rng.uniform(-1.5, 1.5, (2, 7)))
        assert torque_error(engine, state, rng.uniform(-20, 20, 7)) == pytest.approx(ZERO, abs=1e-3)


def test_sliding_friction_is_what_was_set(engine, iiwa):
    engine.set_parameters(BodyChanges(dry_friction=GAP.dry_friction))
    state = State(iiwa.home, np.array([1.0, -1, 1, -1, 1, -1, 1]))
    lost = torque_error(engine, state, iiwa.dynamics.gravity(iiwa.home))
    assert lost == pytest.approx(GAP.dry_friction * state.velocity, abs=1e-3)


def test_friction_holds_a_joint_below_its_threshold_only(engine, iiwa):
    engine.set_parameters(BodyChanges(dry_friction=np.ones(7)))
    effort = iiwa.dynamics.gravity(iiwa.home) + np.array([0.8, -0.8, 0.8, -0.8, 0.8, -0.8, 1.2])
    for _ in range(30):
        engine.step(effort)
    moved = engine.read_state().position - iiwa.home
    assert np.abs(moved[:6]).max() < 1e-4
    assert moved[6] > 0.03


@pytest.mark.parametrize("parameters", [BodyChanges(), GAP], ids=["nominal", "gap"])
def test_motion_agrees_with_pybullet(engine, iiwa, parameters):
    with closing(make_engine("pybullet", iiwa)) as pybullet:
        pybullet.set_parameters(parameters)
        expected = swing(pybullet)[:, :7]
    engine.set_parameters(parameters)
    assert np.ptp(expected, axis=0).min() > 0.02
    assert np.abs(swing(engine)[:, :7] - expected).max() < 3e-3


def test_a_run_repeats_exactly_whatever_came_before(name, engine, iiwa):
    engine.set_parameters(GAP)
    first = swing(engine, 25)
    for _ in range(25):
        engine.step(np.full(7, 30.0))  # drives the wrist into its limits
    assert np.array_equal(swing(engine, 25), first)
    with closing(make_engine(name, iiwa)) as other:
        other.set_parameters(GAP)
        assert np.array_equal(swing(other, 25), first)


def test_parameters_change_in_motion_and_can_be_taken_back(engine):
    nominal = swing(engine, 10)
    engine.set_parameters(GAP)
    assert np.array_equal(flat(engine.read_state()), nominal[-1])
    assert np.abs(swing(engine, 10) - nominal).max() > 0.1
    engine.set_parameters(BodyChanges())
    assert np.array_equal(swing(engine, 10), nominal)


def test_a_law_sees_each_physics_step_from_the_state_that_was_set(engine, iiwa):
    start = State(iiwa.home + 0.1, np.full(7, 0.5))
    seen = physics_steps(engine, start, ZERO)
    by_law = engine.read_state()
    assert len(seen) == engine.substeps == len({state.position[0] for state in seen})
    assert np.array_equal(flat(seen[0]), flat(start))
    engine.set_state(start)
    engine.step(ZERO)
    assert np.array_equal(flat(engine.read_state()), flat(by_law))


def test_joint_limits_stop_a_joint_and_let_it_go(engine, iiwa):
    def push(torque):
        for _ in range(60):
            state = engine.read_state()
            hold = np.array([*(30 * (iiwa.home - state.position) - 3 * state.velocity)[:6], torque])
            engine.step(iiwa.dynamics.gravity(state.position) + hold)
        return engine.read_state()

    engine.set_state(State(np.array([*iiwa.home[:6], 2.9]), ZERO))
    stopped = push(1.0)
    assert stopped.position[6] == pytest.approx(3.054, abs=0.01)
    assert np.abs(stopped.velocity).max() < 0.05
    assert push(-1.0).position[6] < 2.5


def test_an_error_in_the_law_reaches_the_caller_and_the_engine_goes_on(engine):
    expected = swing(engine, 3)
    with pytest.raises(ZeroDivisionError):
        engine.step(lambda state: 1 / 0)
    assert np.array_equal(swing(engine, 3), expected)


def test_a_blow_up_shows_in_the_state_until_the_next_reset(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = swing(engine, 3)
    engine.step(np.full(7, np.nan))
    assert np.isnan(engine.read_state().velocity).all()
    assert np.array_equal(swing(engine, 3), expected)
    assert not list(tmp_path.iterdir())


def test_joints_are_in_the_robot_files_order_and_the_others_are_locked(name, iiwa, tmp_path):
    lines = iiwa.path.read_text().splitlines()
    joints = [line for line in lines if "lbr_iiwa_joint" in line]
    start = lines.index(joints[0])
    lines[start : start + 7] = [joints[index] for index in (5, 0, 3, 1)]
    (tmp_path / "robot.yaml").write_text("\n".join(lines))
    robot = load_robot(tmp_path / "robot.yaml")
    state = State(np.array([0.3, -0.5, 0.7, 1.0]), np.array([1.0, 0.5, -0.4, 0.2]))
    with closing(make_engine(name, robot)) as engine:
        assert np.abs(torque_error(engine, state, np.array([1.0, -5, 9, 20]))).max() < 1e-3


def test_a_window_without_a_screen_is_refused(name, iiwa, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    with pytest.raises(InputError, match="window"):
        make_engine(name, iiwa, window=True)
