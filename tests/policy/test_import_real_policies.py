"""Other people's policies walk, and the faults that users report make them fail or are named."""

import numpy as np
import pytest
import yaml
from synthetic_exports import as_csv, isaac_env, isaac_term, linear, wrapped, write_yaml

from nextstate.policy.importers.checking import check_policy
from nextstate.policy.importers.importer import import_policy
from nextstate.policy.importers.rollout import roll_out
from nextstate.robot.robot import load_robot
from nextstate_benchmarks.playground_go1 import import_go1

SCENE = "xmls/scene_mjx_feetonly_flat_terrain.xml"
GO1_TERMS = "base_lin_vel,base_ang_vel,projected_gravity,joint_pos,joint_vel,actions,command"
BY_DEPTH = [3, 0, 9, 6, 4, 1, 10, 7, 5, 2, 11, 8]  # as Isaac Lab orders a quadruped's joints


@pytest.fixture(scope="module")
def go1(shared_data, tmp_path_factory):
    return import_go1(shared_data, tmp_path_factory.mktemp("go1") / "robot")


def assert_follows(verdict, tolerance):
    assert (verdict.behaves, verdict.seconds) == (True, 12)
    assert np.max(verdict.asked, axis=0).min() >= 0.4
    np.testing.assert_allclose(verdict.measured, verdict.asked, atol=tolerance)


def test_the_go1_follows_commands_with_the_settings_that_its_authors_give(go1):
    assert_follows(roll_out(go1), 0.1)
    assert (go1.spec.rate, go1.spec.policy.action.scale) == (50, 0.5)
    assert set(go1.servo.damping + go1.scene.model.dof_damping[6:]) == {0.5}


@pytest.mark.parametrize(
    ("folder", "onnx", "description", "tolerance"),
    [
        ("mujoco_playground_berkeley_humanoid", "bh_policy.onnx", SCENE, 0.25),
        ("unitree_rl_mjlab_g1", "exported/policy.onnx", "xmls/g1.xml", 0.15),
    ],
)
def test_the_humanoids_follow_commands(shared_data, tmp_path, folder, onnx, description, tolerance):
    source = shared_data / "policies" / folder
    imported = import_policy(source / onnx, source / description, tmp_path / "out")
    assert imported.check.warnings == []
    assert_follows(roll_out(load_robot(tmp_path / "out")), tolerance)


def exported_again(go1, folder, before, after, order=range(12), **changes):
    """The Go1's network between two matrices, with mjlab's metadata, on a robot with no floor."""
    metadata = {
        "joint_names": as_csv(go1.joints[index] for index in order),
        "joint_stiffness": as_csv([35] * 12),
        "joint_damping": as_csv([0.5] * 12),
        "default_joint_pos": as_csv(go1.home[list(order)]),
        "observation_names": GO1_TERMS,
        "action_scale": "0.5",
    }
    source = go1.path.parent / "policy.onnx"
    onnx = wrapped(source, folder / "policy.onnx", before, after, metadata | changes)
    description = go1.description.path.with_name("go1_mjx_feetonly.xml")
    return import_policy(onnx, description, folder / "out").check


def test_another_joint_order_walks_only_when_it_is_respected(go1, tmp_path):
    order = np.array(BY_DEPTH)
    before = np.eye(48)[[*range(9), *(9 + order), *(21 + order), *(33 + order), 45, 46, 47]]
    check = exported_again(go1, tmp_path, before, np.eye(12)[:, order], order)
    assert_follows(check.verdict, 0.1)

    spec = yaml.safe_load(check.robot.path.read_text())
    del spec["policy"]["joints"], spec["policy"]["default_pose"]
    check.robot.path.write_text(yaml.safe_dump(spec))
    check = check_policy(load_robot(check.robot.path))
    assert not check.verdict.behaves
    assert "the joints' order" in check.warnings[-1]


def test_a_missing_action_scale_is_suggested(go1, tmp_path):
    check = exported_again(go1, tmp_path, np.eye(48), np.eye(12), action_scale="1.0")
    assert "It behaves with action.scale: 0.5" in check.warnings[1]


def test_an_action_scale_inside_the_network_is_recognised(go1, tmp_path):
    check = exported_again(go1, tmp_path, np.eye(48), 0.5 * np.eye(12))
    assert "may apply the action scale itself" in check.warnings[1]


@pytest.mark.parametrize("order", [BY_DEPTH, range(12)], ids=["PhysX", "Newton"])
def test_the_order_that_env_yaml_leaves_open_is_found_by_walking(go1, tmp_path, order):
    order = np.array(order)
    before = np.eye(48)[[*range(9), *(9 + order), *(21 + order), *(33 + order), 45, 46, 47]]
    source = go1.path.parent / "policy.onnx"
    onnx = wrapped(source, tmp_path / "policy.onnx", before, np.eye(12)[:, order])
    functions = ("base_lin_vel", "base_ang_vel", "projected_gravity", "joint_pos_rel")
    terms = {name: isaac_term(name) for name in (*functions, "joint_vel_rel", "last_action")}
    terms["asked"] = isaac_term("generated_commands", params={"command_name": "base_velocity"})
    motors = {"legs": {"joint_names_expr": [".*"], "stiffness": 35, "damping": 0.5}}
    pose = dict(zip(go1.joints, go1.home.tolist(), strict=True))
    write_yaml(tmp_path / "env.yaml", isaac_env(terms, motors, pose, scale=0.5) | {"decimation": 4})
    check = import_policy(onnx, go1.description.path, tmp_path / "out").check
    assert check.robot.spec.policy.joints == [go1.joints[index] for index in order]
    assert check.warnings == []


def test_where_an_actor_takes_its_encoders_output_is_found_by_walking(go1, tmp_path):
    """The encoder picks the newest velocity out of two ticks, and the actor takes no other."""
    encoder = linear(tmp_path / "history.onnx", np.eye(96)[:, 48:51])
    before = np.vstack([np.eye(48)[:3], np.zeros((3, 48)), np.eye(48)[3:]])
    metadata = {"joint_names": as_csv(go1.joints), "observation_names": GO1_TERMS}
    source, metadata["action_scale"] = go1.path.parent / "policy.onnx", "0.5"
    onnx = wrapped(source, tmp_path / "actor.onnx", before, np.eye(12), metadata)
    imported = import_policy(onnx, go1.description.path, tmp_path / "out", encoder=encoder)
    assert "takes the encoder's output first is a guess" in "".join(imported.assumptions)
    assert_follows(roll_out(load_robot(tmp_path / "out")), 0.1)
