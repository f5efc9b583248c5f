"""Isaac Lab's env.yaml and IO descriptors, and what an env.yaml adds to other formats."""

import numpy as np
import pytest
from synthetic_exports import (
    JOINTS,
    arm_urdf,
    as_csv,
    in_base,
    isaac_env,
    isaac_term,
    linear,
    quadruped_urdf,
    table_mjcf,
    ticks,
    weights,
    write_yaml,
)

from nextstate.core.errors import InputError
from nextstate.policy.importers.importer import import_policy
from nextstate.policy.importers.joint_orders import isaac_orders
from nextstate.robot.description.description import load_description

MOTORS = {
    "front": {"joint_names_expr": ["F.*"], "stiffness": {"FL.*": 20, "FR.*": 21}, "damping": 1},
    "rear": {"joint_names_expr": ["R._hip"], "stiffness": 22, "damping": 2, "effort_limit": 9},
}
POSITIONS = {"joint_pos": isaac_term("joint_pos_rel")}


def import_env(folder, env, shape=(4, 4), description=None):
    write_yaml(folder / "params/env.yaml", env)
    onnx = linear(folder / "exported/policy.onnx", weights(*shape))
    return import_policy(onnx, description or table_mjcf(folder / "table.xml"), folder / "out")


def test_each_level_of_joints_follows_its_parents_order(shared_data):
    description = load_description(shared_data / "policies/unitree_rl_mjlab_g1/xmls/g1.xml")
    joints = list(description.joints)
    order = [joints.index(name) for name in isaac_orders(description, joints)[0][0]]
    assert order[:17] == [0, 6, 12, 1, 7, 13, 2, 8, 14, 3, 9, 15, 22, 4, 10, 16, 23]
    # The model with a stiff waist has its shoulders two levels higher.
    fewer = [name for name in joints if name not in ("waist_roll_joint", "waist_pitch_joint")]
    order = [joints.index(name) for name in isaac_orders(description, fewer)[0][0]]
    assert order[:9] == [0, 6, 12, 1, 7, 15, 22, 2, 8]


@pytest.mark.parametrize("order", ["term", "time"])
def test_commands_are_those_that_env_yaml_defines(tmp_path, order):
    rear = {"joint_names": ["RR.*", "RL.*"], "joint_ids": slice(None), "preserve_order": True}
    terms = {
        "history_length": 2,
        "history_order": order,
        "speed": isaac_term("base_lin_vel", scale=(1.0, 2.0, 3.0)),
        "asked": isaac_term("generated_commands", params={"command_name": "base_velocity"}),
        "joint_pos": isaac_term("joint_pos_rel", clip=(-0.5, 0.5), scale=2.0),
        "joint_vel": isaac_term("joint_vel_rel", params={"asset_cfg": rear}),
        "height_scan": None,
        "actions": isaac_term("last_action"),
    }
    write_yaml(tmp_path / "params/agent.yaml", {"clip_actions": 0.05})
    env = isaac_env(terms, MOTORS, {"F._hip_joint": 0.1}, scale={"F.*": 0.5})
    weight = '<inertial pos="0.03 0 -0.02" mass="3" diaginertia="0.1 0.1 0.1"/>'
    imported = import_env(tmp_path, env, (32, 4), table_mjcf(tmp_path / "table.xml", weight))
    robot = imported.check.robot
    assert (imported.format, robot.spec.rate) == ("env.yaml", 25)
    assert robot.servo.stiffness.tolist() == [20, 21, 22, 22]
    assert robot.max_effort[2:].tolist() == [9, 9]
    assert "The guess is breadth first" in "".join(imported.assumptions)
    assert "a guess that the rollout does not confirm" in imported.check.warnings[-1]

    action, last, pose = np.zeros(4), None, np.array([0.1, 0.1, 0, 0])
    for state, velocity, command in ticks(robot):
        centre = np.cross(state.base.angular_velocity, [0.03, 0, -0.02])
        speed = (in_base(state, state.base.velocity) + centre) * [1, 2, 3]
        bent = 2 * np.clip(state.position - pose, -0.5, 0.5)
        now = [speed, velocity, bent, state.velocity[[3, 2]], action]
        rows = [last or now, now] if order == "time" else zip(last or now, now, strict=True)
        seen, last = np.concatenate([np.concatenate(row) for row in rows]), now
        action = np.clip(seen @ weights(32, 4), -0.05, 0.05)
        np.testing.assert_allclose(command, pose + action * [0.5, 0.5, 1, 1], atol=1e-6)


def test_an_arms_order_is_a_warning_unless_every_term_lists_its_joints(tmp_path):
    motors = {"all": {"joint_names_expr": [".*"], "stiffness": 40, "damping": 4}}
    arm, listed = arm_urdf(tmp_path / "arm.urdf"), {"joint_names": ["elbow", "shoulder"]}
    guessed = import_env(tmp_path / "a", isaac_env(POSITIONS, motors, {}), (2, 2), arm)
    assert "order of policy.joints is a guess" in guessed.check.warnings[0]
    listed["preserve_order"] = True
    terms = {"joint_pos": isaac_term("joint_pos", params={"asset_cfg": listed})}
    known = import_env(tmp_path / "b", isaac_env(terms, motors, {}, **listed), (2, 2), arm)
    assert known.check.warnings == []
    assert known.check.robot.spec.policy.action.joints == ["elbow", "shoulder"]


@pytest.mark.parametrize(
    ("terms", "changes", "message"),
    [
        ({"scan": isaac_term("height_scan")}, {}, "unknown term 'scan'.*--term scan="),
        ({"joint_pos": isaac_term("joint_pos_limit_normalized")}, {}, "unknown term 'joint_pos'"),
        ({"q": isaac_term("joint_pos", modifiers=[{"func": "filter"}])}, {}, "unknown term 'q'"),
        ({"aim": isaac_term("generated_commands", params={"command_name": "ee"})}, {}, "'aim'"),
        (POSITIONS, {"class_type": "a:RelativeJointPositionAction"}, "got 'RelativeJoint"),
        (POSITIONS, {"class_type": "mine:GaitAction"}, "got 'GaitAction'"),
        (POSITIONS, {"joint_names": [".*_knee"]}, "matches none of"),
    ],
)
def test_what_env_yaml_does_not_define_is_named(tmp_path, terms, changes, message):
    with pytest.raises(InputError, match=message):
        import_env(tmp_path, isaac_env(terms, MOTORS, {}, **changes))
    assert not (tmp_path / "out").exists()


def test_descriptors_give_the_order_and_env_yaml_an_explicit_actuators_gains(tmp_path):
    names = [JOINTS[index].removesuffix("_joint") for index in (3, 1, 0, 2)]
    action = {"full_path": "isaaclab.JointPositionAction", "joint_names": names[1:], "scale": 0.5}
    robot = {
        "joint_names": names,
        "default_joint_pos": [0.0, 0.10000000149011612, 0.0, 0.0],
        "default_joint_stiffness": [0.0, 30.0, 31.0, 32.0],
        "default_joint_damping": [0.0, 1.0, 1.0, 1.0],
        "default_joint_armature": [0.02] * 4,
    }
    term = {"name": "joint_pos_rel", "joint_names": names[:2], "overloads": {"scale": [2.0, 3.0]}}
    descriptors = {
        "actions": [action | {"offset": [0.10000000149011612, 0.0, 0.2], "clip": None}],
        "articulations": {"robot": robot},
        "observations": {"policy": [term]},
        "scene": {"dt": 0.04},
    }
    write_yaml(tmp_path / "io_descriptors/IO_descriptors.yaml", descriptors)
    imported = import_env(tmp_path, isaac_env(POSITIONS, MOTORS, {}), (2, 3))
    robot = imported.check.robot
    assert (imported.format, imported.check.warnings) == ("IO descriptors", [])
    assert robot.servo.stiffness.tolist() == [31, 30, 32, 22]
    assert robot.rotor_inertia.tolist() == [0.02] * 4
    for state, _, command in ticks(robot):
        action = ((state.position[[3, 1]] - [0, 0.1]) * [2, 3]) @ weights(2, 3)
        wanted = [*(0.5 * action + [0.1, 0, 0.2]), 0]
        np.testing.assert_allclose(command[[1, 0, 2, 3]], wanted, atol=1e-6)


def test_the_gains_that_mjlab_exports_for_an_explicit_actuator_are_not_believed(tmp_path):
    metadata = {
        "joint_names": as_csv(JOINTS),
        "joint_stiffness": as_csv([1, 1, 1, 25]),
        "joint_damping": as_csv([0, 0, 0, 2]),
        "observation_names": "projected_gravity",
    }
    onnx = linear(tmp_path / "policy.onnx", weights(3, 4), metadata)
    description = quadruped_urdf(tmp_path / "robot.urdf")
    check = import_policy(onnx, description, tmp_path / "guessed").check
    assert check.robot.servo.stiffness.min() > 3
    assert "gains of FL_hip_joint, FR_hip_joint, RL_hip_joint, so they" in check.warnings[-1]

    motor = {"target_names_expr": (".*_hip_joint",), "stiffness": 30.0, "damping": 1.5}
    motors = ({"base_cfg": motor | {"effort_limit": float("inf"), "armature": 0.01}},)
    env = {
        "decimation": 5,
        "sim": {"mujoco": {"timestep": 0.008}},
        "scene": {"entities": {"robot": {"articulation": {"actuators": motors}}}},
    }
    write_yaml(tmp_path / "params/env.yaml", env)
    check = import_policy(onnx, description, tmp_path / "known").check
    assert (check.warnings, check.robot.spec.rate) == ([], 25)
    assert check.robot.servo.stiffness.tolist() == [30, 30, 30, 25]
    assert check.robot.servo.damping.tolist() == [1.5, 1.5, 1.5, 2]
