import textwrap

import numpy as np
import pytest
import yaml
from onnx import helper
from synthetic_exports import (
    JOINTS,
    arm_urdf,
    in_base,
    linear,
    quadruped_urdf,
    random_state,
    save,
    table_mjcf,
    weights,
)

from nextstate.core.errors import InputError
from nextstate.policy.importers.importer import import_policy
from nextstate.policy.learned.goals import Goal
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.robot.robot import load_robot

DEPLOY = """
joint_ids_map: [2, 0, 3, 1]
step_dt: 0.04
stiffness: [20, 21, 22, 23]
damping: [1.0, 1.1, 1.2, 1.3]
default_joint_pos: [0.1, -0.1, 0.12, -0.12]
commands:
  base_velocity:
    ranges: {lin_vel_x: !!python/tuple [0, 0.1], lin_vel_y: [0, 0], ang_vel_z: [0, 0], heading: ~}
actions:
  JointPositionAction:
    class_type: !!python/object/apply:pathlib.Path.touch [!!python/object/apply:pathlib.Path [ran]]
    clip: [[-1, 0.1], [-.inf, .inf], [-1, 1], [-1, 1]]
    joint_names: [.*]
    scale: [0.1, 0.2, 0.3, 0.4]
    offset: [0.1, -0.1, 0.12, -0.11]
    joint_ids: !!python/object/apply:builtins.slice [null, null, null]
observations:
  projected_gravity: {params: {}, clip: null, scale: null, history_length: 3}
  velocity_commands: {params: {command_name: base_velocity}, scale: [1, 2, 3], history_length: 3}
  gait_phase: {params: {period: 0.8}, history_length: 3}
  joint_pos_rel: {func: !!python/name:no.such.module '', history_length: 3}
  joint_vel_rel: {clip: [-0.5, 0.5], scale: [0.3, 0.3, 0.3, 0.3], history_length: 3}
  last_action: {history_length: 3}
"""
SIZE = 3 * (3 + 3 + 2 + 4 + 4 + 4)
PLAIN = {
    "joint_ids_map": [0, 1, 2, 3],
    "step_dt": 0.04,
    "stiffness": [20] * 4,
    "damping": [1] * 4,
    "default_joint_pos": [0] * 4,
    "actions": {"JointPositionAction": {"scale": 0.25}},
    "observations": {"joint_pos_rel": {"params": {}}},
}


def run_import(folder, changes=None, shape=(4, 4), description=None, terms=None):
    (folder / "deploy.yaml").write_text(yaml.safe_dump(PLAIN | (changes or {}), sort_keys=False))
    onnx = folder / "policy.onnx"
    if not onnx.exists():
        linear(onnx, weights(*shape))
    description = description or table_mjcf(folder / "table.xml")
    return import_policy(onnx, description, folder / "out", terms=terms)


@pytest.mark.parametrize("gym_style", [False, True])
def test_commands_are_those_that_the_format_defines(tmp_path, monkeypatch, gym_style):
    monkeypatch.chdir(tmp_path)
    matrix = weights(SIZE, 4)
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx = linear(tmp_path / "run/exported/net.onnx", matrix, **options)
    (tmp_path / "run/params").mkdir()
    switches = "  use_gym_history: true\n  scale_first: true\n" * gym_style
    (tmp_path / "run/params/deploy.yaml").write_text(DEPLOY + switches)
    imported = import_policy(onnx, table_mjcf(tmp_path / "table.xml"), tmp_path / "out")
    assert imported.check.verdict.behaves
    assert not (tmp_path / "ran").exists()
    (tmp_path / "run").rename(tmp_path / "gone")
    robot = load_robot(tmp_path / "out")
    assert (list(robot.joints), robot.period) == (JOINTS, 0.04)
    assert robot.servo.stiffness.tolist() == [20, 21, 22, 23]
    assert robot.home.tolist() == [-0.1, -0.12, 0.1, 0.12]
    assert robot.spec.task.forward == (0, 0.1)

    policy, rng, order = LearnedPolicy(robot), np.random.default_rng(0), [2, 0, 3, 1]
    action, ticks = np.zeros(4), []
    for tick in range(5):
        state, velocity = random_state(rng, 4), rng.normal(size=3)
        angle, speed = 2 * np.pi * tick * 0.04 / 0.8, state.velocity[order]
        terms = [
            in_base(state, [0, 0, -1]),
            velocity * [1, 2, 3],
            [np.sin(angle), np.cos(angle)],
            state.position[order] - [0.1, -0.1, 0.12, -0.12],
            np.clip(0.3 * speed, -0.5, 0.5) if gym_style else 0.3 * np.clip(speed, -0.5, 0.5),
            action,
        ]
        ticks = [*(ticks or [terms] * 3)[1:], terms]
        rows = ticks if gym_style else zip(*ticks, strict=True)
        action = np.concatenate([np.concatenate(row) for row in rows]) @ matrix
        wanted = action * [0.1, 0.2, 0.3, 0.4] + [0.1, -0.1, 0.12, -0.11]
        wanted[0] = min(wanted[0], 0.1)
        command = policy.act(state, Goal(tick * 0.04, velocity, np.zeros(3)))
        np.testing.assert_allclose(command[order], wanted, atol=1e-6)


def test_a_unitree_quadruped_is_numbered_as_its_sdk_does(tmp_path):
    description = quadruped_urdf(tmp_path / "go.urdf", ("hip", "thigh", "calf"))
    changes = {"joint_ids_map": [3, 0, 9, 6, 4, 1, 10, 7, 5, 2, 11, 8], "damping": [1] * 12}
    changes |= {"stiffness": list(range(30, 42)), "default_joint_pos": [0] * 12}
    robot = run_import(tmp_path, changes, (12, 12), description).check.robot
    assert robot.spec.policy.joints[:5] == [*JOINTS, "FL_thigh_joint"]
    assert robot.joints[:4] == ("FR_hip_joint", "FR_thigh_joint", "FR_calf_joint", "FL_hip_joint")
    assert robot.servo.stiffness.tolist() == list(range(30, 42))


@pytest.mark.parametrize("stiffness", [[20, 21, 22, 23], [20, 21, 0, 0, 22, 23]])
def test_gaps_in_the_robots_numbers_are_skipped(tmp_path, stiffness):
    changes = {"joint_ids_map": [5, 1, 4, 0], "stiffness": stiffness}
    robot = run_import(tmp_path, changes).check.robot
    assert robot.spec.policy.joints == [JOINTS[index] for index in (3, 1, 2, 0)]
    assert robot.servo.stiffness.tolist() == [20, 21, 22, 23]


def test_expressions_and_indices_select_joints_and_groups_follow_the_inputs(tmp_path):
    nodes = [helper.make_node("Sub", ["obs", "more"], ["actions"])]
    save(tmp_path / "policy.onnx", nodes, {"obs": [1, 2], "more": [1, 2]}, ["actions"], {})
    selection = {"params": {"asset_cfg": {"joint_ids": [3, 0]}}}
    groups = {"more": {"last_action": {"params": {}, "scale": 0}}, "obs": {"joint_pos": selection}}
    action = {"joint_names": ["R._hip_joint"], "scale": {"RL.*": 0.1, "RR.*": 0.2}}
    changes = {"observations": groups, "actions": {"JointPositionAction": action}}
    robot = run_import(tmp_path, changes | {"default_joint_pos": [0.05] * 4}).check.robot
    state = random_state(np.random.default_rng(0), 4)
    wanted = 0.05 + np.array([0, 0, 0.1 * state.position[3], 0.2 * state.position[0]])
    command = LearnedPolicy(robot).act(state, Goal(0.0, np.zeros(3), np.zeros(3)))
    np.testing.assert_allclose(command, wanted, atol=1e-6)


def test_an_arm_keeps_its_base_fixed(tmp_path):
    changes = {"joint_ids_map": [1, 0], "stiffness": [40, 30], "damping": [4, 3]}
    changes |= {"default_joint_pos": [0.95, 0.2]}
    check = run_import(tmp_path, changes, (2, 2), arm_urdf(tmp_path / "arm.urdf")).check
    assert not check.robot.has_free_base
    assert (check.verdict.behaves, check.verdict.is_judged) == (True, False)
    assert check.robot.home.tolist() == [0.2, 0.95]
    assert check.robot.servo.damping.tolist() == [4, 3]


def test_an_unknown_term_is_named_and_can_be_supplied(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = """
        def scan(view, rays):
            return view.base.position[2:].repeat(rays)
    """
    (tmp_path / "mine.py").write_text(textwrap.dedent(code))
    changes = {"observations": {"height_scan": {"params": {"rays": 4, "sensor": "lidar"}}}}
    with pytest.raises(InputError, match=r"unknown term 'height_scan'.*--term height_scan="):
        run_import(tmp_path, changes)
    run_import(tmp_path, changes, terms={"height_scan": "mine.py:scan"})
    monkeypatch.chdir(tmp_path / "out")
    state = random_state(np.random.default_rng(0), 4)
    command = LearnedPolicy(load_robot(".")).act(state, Goal(0.0, np.zeros(3), np.zeros(3)))
    wanted = 0.25 * state.base.position[2] * weights(4, 4).sum(0)
    np.testing.assert_allclose(command, wanted, atol=1e-6)


def test_the_motion_beside_the_file_is_built_into_the_copy(tmp_path):
    changes = {"observations": {"motion_command": {}, "motion_anchor_ori_b": {}}}
    with pytest.raises(InputError, match=r"tracks a motion, and 0 \.npz files"):
        run_import(tmp_path, changes, (14, 4))
    positions = 0.01 * np.arange(20).reshape(5, 4)
    motion = {"joint_pos": positions, "joint_vel": -positions, "body_pos_w": np.zeros((5, 5, 3))}
    np.savez(tmp_path / "m.npz", fps=[50], body_quat_w=np.tile([1, 0, 0, 0], (5, 5, 1)), **motion)
    robot = run_import(tmp_path, changes).check.robot
    policy = LearnedPolicy(robot)
    for frame in (0, 2, 4, 4):  # the policy runs at half the motion's rate
        policy.act(robot.at_rest(), Goal(0.0, np.zeros(3), np.zeros(3)))
        seen = np.concatenate([positions[frame], -positions[frame], [1, 0, 0, 1, 0, 0]])
        np.testing.assert_allclose(policy.last_action, seen @ weights(14, 4), atol=1e-6)


def _actions(**action):
    return {"actions": {"JointPositionAction": action}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"observations": {"base_ang_vel": {"history_length": 2}, "last_action": None}},
            "takes 4 values, and the terms give 10: base_ang_vel 3 x 2, last_action 4",
        ),
        ({"observations": {"os:getcwd": {"params": {}}}}, "unknown term 'os:getcwd'"),
        ({"observations": {"gait_phase": {"params": {}}}}, "period"),
        ({"observations": {"last_action": {"scale": [1, 2]}}}, "scale: got 2 values"),
        ({"observations": {"last_action": {"clip": [1, -1]}}}, "the least value, then"),
        ({"joint_ids_map": [0, 1, 1, 3]}, "joint_ids_map: repeats"),
        ({"joint_ids_map": [*range(5)], "default_joint_pos": [0] * 5}, "has 5 joints.* has 4"),
        ({"default_joint_pos": [0] * 3}, "default_joint_pos: got 3 values"),
        ({"stiffness": [20] * 3}, "stiffness: got 3 values"),
        ({"damping": [1, 1, 1, float("nan")]}, r"damping\[3\]"),
        ({"step_dt": 0}, "step_dt"),
        ({"step_dt": None}, "step_dt"),
        (_actions(scale=[1, 2]), "scale: got 2 values"),
        (_actions(joint_names=["knee.*"]), "matches none of FL_hip_joint"),
        (_actions(joint_ids=[7]), "indices from 0 to 3"),
        (_actions(joint_ids=[0, 1]), "gives shape .4,., and drives 2"),
        ({"actions": {"JointPositionAction": {}, "JointVelocityAction": {}}}, "mixes"),
    ],
)
def test_a_faulty_file_is_refused_by_name_and_nothing_is_written(tmp_path, changes, message):
    with pytest.raises(InputError, match=message) as refusal:
        run_import(tmp_path, changes)
    assert str(refusal.value).startswith(str(tmp_path / "deploy.yaml"))
    assert {path.name for path in tmp_path.iterdir()} == {"deploy.yaml", "policy.onnx", "table.xml"}
