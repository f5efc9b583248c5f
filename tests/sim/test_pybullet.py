from contextlib import closing

import numpy as np
import pytest

from nextstate.control.physics import Motion
from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.sim.engine import BodyChanges, Load, make_engine


@pytest.fixture
def engine(iiwa):
    with closing(make_engine("pybullet", iiwa)) as engine:
        yield engine


def test_pybullet_agrees_with_pinocchio_rotor_inertia_included(iiwa, engine):
    rng = np.random.default_rng(0)
    for _ in range(10):
        position, velocity, acceleration = rng.uniform(-1, 1, (3, 7)) * [[1], [1], [8]]
        effort = iiwa.dynamics.inverse(position, velocity, acceleration)
        engine.set_state(State(position, velocity))
        visited = []
        engine.step(lambda state, visited=visited, effort=effort: visited.append(state) or effort)
        first = Motion.between(visited[0], visited[1], engine.physics_step)
        np.testing.assert_allclose(first.acceleration, acceleration, atol=1e-3)


def test_what_came_before_set_state_leaves_no_trace(iiwa, engine):
    ends = []
    for earlier in (0.0, 30.0):
        engine.step(np.full(7, earlier))
        engine.set_state(State(iiwa.home, np.full(7, 0.3)))
        engine.step(np.ones(7))
        ends.append(engine.read_state().velocity)
    np.testing.assert_array_equal(*ends)


def test_a_load_needs_its_weight_times_the_jacobian(iiwa, engine):
    engine.set_parameters(BodyChanges(loads=(Load("lbr_iiwa_link_7", 2.0, (0, 0, 0)),)))
    weight = 2.0 * 9.81 * iiwa.dynamics.jacobian(iiwa.home, "lbr_iiwa_link_7")[2]
    engine.step(iiwa.dynamics.gravity(iiwa.home) + weight)
    assert np.abs(weight).max() > 10
    np.testing.assert_allclose(engine.read_state().velocity, 0, atol=1e-5)


@pytest.mark.parametrize(("push", "moves"), [(0.9, False), (1.1, True)])
def test_dry_friction_sticks(iiwa, engine, push, moves):
    engine.set_parameters(BodyChanges(dry_friction=np.ones(7)))
    engine.step(iiwa.dynamics.gravity(iiwa.home) + push * np.eye(7)[6])
    assert (engine.read_state().velocity[6] > 1e-4) == moves


def test_an_unknown_engine_lists_the_known(iiwa):
    with pytest.raises(InputError, match=r"got 'bullet'.*pybullet, mujoco, gazebo"):
        make_engine("bullet", iiwa)
