from contextlib import closing

import numpy as np
import pytest
import yaml
from rl_tools import make_job

from nextstate.core.errors import InputError
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.rl.trainer import check, train
from nextstate.robot.robot import SHIPPED, load_robot

PRESS = np.array([0.0, 0.0, -0.75])  # the set-point 25 mm below the hole's mouth


def peg(folder, hole=(), more=(), **insertion):
    spec = yaml.safe_load((SHIPPED / "peg.yaml").read_text())
    scene = yaml.safe_load((SHIPPED / spec["scene"]).read_text())
    scene["objects"] = [scene["objects"][0] | dict(hole), *more]
    spec["scene"], spec["task"]["duration"] = "scene.yaml", 1.5
    spec["policy"]["action"]["tool"]["max_speed"] = [0.1, 0.1, 0.03]
    spec["task"]["insertion"] |= insertion
    spec["policy"]["observations"][1:] = [{"term": "tool_force"}]
    (folder / "scene.yaml").write_text(yaml.safe_dump(scene))
    (folder / "robot.yaml").write_text(yaml.safe_dump(spec))
    return folder / "robot.yaml"


def pressed(job, size=1):
    with closing(job.new_world(size, 0)) as world:
        world.reset()
        first, objects = world.observation, world.fleet.objects
        rewards = [world.step(np.tile(PRESS, (size, 1))) for _ in range(14)]
        return first, objects, world.observation, rewards[-1]


def test_a_peg_starts_over_the_believed_hole_and_only_goes_into_the_true_one(tmp_path):
    first, objects, last, reward = pressed(
        make_job(tmp_path, robot=peg(tmp_path, uncertainty=0.0015)), 8
    )
    np.testing.assert_allclose(first[:, :3], [[0, 0, -0.003]] * 8, atol=2e-5)
    errors = objects[:, 0, :3] - load_robot("peg").object_poses[0, :3]
    assert np.linalg.norm(errors, axis=1).max() <= 0.0015 and not errors[:, 2].round(9).any()
    off = np.abs(errors).max(axis=1)
    near, far = off < 0.0006, off > 0.0012  # the tool swings a little on its way down
    assert near.any() and far.any()
    assert (reward[near] > 0.9).all() and (reward[far] < -0.8).all()
    np.testing.assert_allclose(last[far, 5], 1000 * 0.006, rtol=0.05)  # stiffness times max_lead


@pytest.mark.parametrize(("topic", "inserted"), [(None, False), ("hole_pose", True)])
def test_a_moved_object_is_only_seen_through_its_topic(tmp_path, topic, inserted):
    robot = peg(tmp_path, {"topic": topic}, uncertainty=0)
    reward = pressed(make_job(tmp_path, robot=robot, ranges={"object_y": [0.005, 0.005]}))[3]
    assert (reward[0] > 0.9) == inserted


def test_a_free_object_keeps_its_motion_and_starts_over_with_each_episode(tmp_path):
    ball = {"name": "ball", "sphere": 0.02, "mass": 0.1, "position": [1.5, 0, 1.0]}
    job = make_job(tmp_path, robot=peg(tmp_path, more=[ball]), ranges={"object_mass": [2, 3]})
    with closing(job.new_world(1, 0)) as world:
        world.reset()
        heights = [(world.step(PRESS[None]), world.fleet.objects[0, 1, 2])[1] for _ in range(18)]
    assert heights[2] == pytest.approx(1 - 9.81 * 0.3**2 / 2, abs=0.01)
    assert heights[17] == pytest.approx(heights[2])
    (change, _) = job.simulator.body_with(
        {"object_friction": 2, "object_mass": 3}
    ).parameters.objects
    assert (change.friction, change.mass) == (2, 1)


def test_a_trained_policy_loads_with_its_scene_and_another_scene_is_another_run(tmp_path):
    small = {"robots": 2, "horizon": 4, "batch": 8}
    settings = {"ppo": small, "steps": 8}
    summary = train(make_job(tmp_path, robot=peg(tmp_path), **settings))
    assert LearnedPolicy(load_robot(summary["robot"])).actions.size == 3
    with pytest.raises(InputError, match="another scene"):
        check(make_job(tmp_path, robot=peg(tmp_path, {"friction": 0.2}), **settings))


def test_what_cannot_be_trained_is_refused(tmp_path):
    with pytest.raises(InputError, match="object_x: needs a scene's object"):
        check(make_job(tmp_path, ranges={"object_x": [0, 0.1]}))
    with pytest.raises(InputError, match=r"object_mass: needs a scene's object with a mass$"):
        check(make_job(tmp_path, robot=peg(tmp_path), ranges={"object_mass": [1, 2]}))
    with pytest.raises(InputError, match="does not reach"):
        check(make_job(tmp_path, robot=peg(tmp_path, {"position": [2, 0, 0.2]})))
    with pytest.raises(InputError, match="tick by tick"):
        check(make_job(tmp_path, "fine_tune", "on_robot", robot=peg(tmp_path)))
