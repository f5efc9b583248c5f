"""What a walker's recipe adds: feet, a trot, and a gain for each leg."""

from contextlib import closing
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from rl_tools import make_job

from nextstate.core.errors import InputError
from nextstate.core.ticks import Base, State
from nextstate.policy.learned.goals import Goal
from nextstate.rl.feet import feet_of
from nextstate.rl.job import Job
from nextstate.rl.ranges import Box
from nextstate.rl.recipe import load_recipe
from nextstate.rl.rewards import Tick
from nextstate.rl.simulation.rows import to_rows, to_state
from nextstate.rl.trainer import check
from nextstate.robot.robot import load_robot

LEGS = ("FR", "FL", "RR", "RL")


@pytest.fixture(scope="module")
def a1(tmp_path_factory):
    """PyBullet's A1, with no policy."""
    parts = {"hip": 0.0, "upper": 0.9, "lower": -1.8}
    common = "max_velocity: 50, max_effort: 33, stiffness: 35, damping: 0.8, rotor_inertia: 0.01"
    joints = (
        f"  - {{name: {leg}_{part}_joint, home: {home}, lower: {home - 0.8}, upper: {home + 0.8}, "
        f"{common}}}\n"
        for leg in LEGS
        for part, home in parts.items()
    )
    path = tmp_path_factory.mktemp("a1") / "a1.yaml"
    path.write_text(
        "name: a1\ndescription: package://pybullet_data/a1/a1.urdf\nfloating_base: true\nrate: 50\n"
        f"command: {{kind: position}}\njoints:\n{''.join(joints)}"
    )
    return path


def tick_of(robot, before, after, time=0.0):
    zero, goal = np.zeros((1, 12)), Goal(np.array([time]), np.zeros((1, 3)), np.zeros((1, 3)))
    before, after = (to_state(to_rows(each)[None], 12) for each in (before, after))
    return Tick(robot, before, after, goal, zero, zero, zero, zero, np.zeros(1, dtype=bool))


def test_the_shipped_recipe_gives_a_quadruped_a_clock(a1, tmp_path):
    job = Job(load_robot(a1), *load_recipe("quadruped"), tmp_path / "run")
    check(job)
    assert job.robot.spec.policy.observations[-1].term == "gait_phase"
    again = replace(job, given=job.robot)
    assert again.robot.spec.policy.observations == job.robot.spec.policy.observations


def test_feet_are_where_mujoco_has_them(a1, tmp_path):
    robot, rng = make_job(tmp_path, robot=a1).robot, np.random.default_rng(0)
    scene, places = robot.scene, []
    base = Base.of(np.array([1, 2, 0.4, 0.1, 0.5, 0.7, 0.5, *np.zeros(6)]))
    states = robot.at_rest(), State(rng.normal(size=12), np.zeros(12), base)
    for state in states:
        data = mujoco.MjData(scene.model)
        data.qpos[:] = scene.coordinates(state)[0]
        mujoco.mj_kinematics(scene.model, data)
        places.append(data.geom_xpos[[foot.sole for foot in scene.feet]])
    moved = places[1] - places[0]
    way, height = feet_of(robot).motion(*states)
    np.testing.assert_allclose([way, height], [np.hypot(*moved.T[:2]), moved[:, 2]], atol=1e-9)


def test_a_trot_pays_for_diagonal_feet_in_their_turn_and_sliding_costs(a1, tmp_path):
    job = make_job(tmp_path, "trot", robot=a1, reward={"drag": 0.1})
    robot, standing = job.robot, job.robot.at_rest()

    def earned(legs, time):
        bent = np.outer([leg in legs for leg in LEGS], [0.0, 0.2, -0.4]).ravel()
        state = replace(standing, position=robot.home + bent)
        return job.reward(tick_of(robot, state, state, time))[0]

    for time, turn, other in ((0.09, "FL RR", "FR RL"), (0.31, "FR RL", "FL RR")):
        assert earned(turn, time) > earned("", time) + 0.5 > earned(other, time) + 1.0
        assert earned("FL RL", time) == pytest.approx(earned("", time), abs=0.01)
    slid = replace(standing, base=Base.of(standing.base.row() + 0.02 * np.eye(13)[0]))
    cost = job.reward(tick_of(robot, slid, slid)) - job.reward(tick_of(robot, standing, slid))
    assert cost[0] == pytest.approx(0.1 * 4 * 1.0)


def test_each_leg_draws_its_own_gain_and_a_written_file_keeps_them(tmp_path):
    ranges = {"motor_gain": [0.5, 0.5], "joint_gain": {"b*": [0.2, 0.4], "fshin": [1.5, 2]}}
    job = make_job(tmp_path, robot="half_cheetah", ranges=ranges)
    body = job.simulator.body_with(dict(zip(job.box.names, job.box.high, strict=True)))
    np.testing.assert_allclose(body.gain, [0.2, 0.2, 0.2, 0.5, 1.0, 0.5])
    job.box.save(tmp_path / "ranges.yaml")
    assert Box.load(tmp_path / "ranges.yaml").ends() == job.box.ends()
    only = make_job(tmp_path, robot="half_cheetah", ranges={"joint_gain": {"b*": [0.2, 2]}})
    with closing(only.new_world(2, 0)) as world:
        world.reset()
        world.fleet.place(world.fleet.everyone, np.tile(to_rows(only.robot.at_rest()), (2, 1)))
        world.step(np.full((2, 6), 0.3))
    assert np.ptp(world.fleet.rows[:, 0]) > 1e-3


@pytest.mark.parametrize(
    ("methods", "fields", "message"),
    [
        (["trot"], {}, "trot: .* is no quadruped"),
        ([], {"reward": {"drag": 1}}, "reward.drag: needs a robot with a floating base"),
        ([], {"ranges": {"joint_gain": {"knee*": [0.5, 1]}}}, r"'knee\*' matches no joint"),
        ([], {"ranges": {"joint_gain": {"*": [0, 1]}}}, "factors above zero"),
    ],
)
def test_what_does_not_suit_the_robot_is_refused(tmp_path, methods, fields, message):
    with pytest.raises(InputError, match=message):
        check(make_job(tmp_path, *methods, **fields))
