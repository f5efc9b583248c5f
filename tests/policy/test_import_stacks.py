"""The files of rl_sar, unitree_rl_gym and LimX, and Gymnasium's tasks, which have none."""

import pickle
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from synthetic_exports import JOINTS, in_base, linear, table_mjcf, ticks, weights, write_yaml

from nextstate.core.errors import InputError
from nextstate.policy.importers.importer import import_policy
from nextstate.policy.learned.goals import Goal
from nextstate.policy.learned.policy import LearnedPolicy

ORDER, POSE = [2, 0, 3, 1], np.array([0.1, -0.1, 0.12, -0.12])
BASE = {"dt": 0.005, "decimation": 8, "joint_names": JOINTS, "joint_mapping": [0, 1, 2, 3]}
RL_SAR = {
    "observations": ["gravity_vec", "dof_pos", "dof_vel", "actions"],
    "clip_obs": 0.4,
    "clip_actions_lower": [-1, -0.001, -1, -1],
    "clip_actions_upper": [1, 0.002, 1, 1],
    "rl_kp": [20, 21, 22, 23],
    "rl_kd": [1] * 4,
    "torque_limits": [9] * 4,
    "action_scale": [0.1, -0.2, 0.3, 0.4],
    "dof_vel_scale": 0.3,
    "default_dof_pos": POSE.tolist(),
    "joint_mapping": ORDER,
}


def import_rl_sar(folder, changes, size=15, base=BASE):
    if base:
        write_yaml(folder / "table/base.yaml", {"table": base})
    write_yaml(folder / "table/mine/config.yaml", {"table/mine": RL_SAR | changes})
    onnx = linear(folder / "table/mine/policy.onnx", weights(size, 4))
    return import_policy(onnx, table_mjcf(folder / "table.xml"), folder / "out")


@pytest.mark.parametrize(("ages", "priority"), [([0, 1, 2], "time"), ([3, 0], "term")])
def test_commands_are_those_that_rl_sar_gives(tmp_path, ages, priority):
    changes = {"observations_history": ages, "observations_history_priority": priority}
    imported = import_rl_sar(tmp_path, changes, 15 * len(ages))
    robot = imported.check.robot
    assert (imported.format, imported.check.warnings, robot.spec.rate) == ("rl_sar", [], 25)
    assert robot.servo.stiffness[ORDER].tolist() == [20, 21, 22, 23]
    action, past = np.zeros(4), []
    for state, _, command in ticks(robot, 6):
        now = [in_base(state, [0, 0, -1]), state.position[ORDER] - POSE]
        now += [0.3 * state.velocity[ORDER], action]
        past = [now, *(past or [now] * 3)]
        rows = [past[age] for age in ages]
        rows = rows if priority == "time" else zip(*rows, strict=True)
        seen = np.clip(np.concatenate([np.concatenate(row) for row in rows]), -0.4, 0.4)
        ends = RL_SAR["clip_actions_lower"], RL_SAR["clip_actions_upper"]
        action = np.clip(seen @ weights(len(seen), 4), *ends)
        wanted = POSE + action * RL_SAR["action_scale"]
        np.testing.assert_allclose(command[ORDER], wanted, atol=1e-7)


@pytest.mark.parametrize(
    ("changes", "base", "message"),
    [
        ({}, None, "base.yaml, with the joints' names and the rate, is missing"),
        ({"wheel_indices": [3]}, BASE, "mixes position and velocity"),
        ({"joint_mapping": [0, 1, 2, 4]}, BASE, "joint_mapping: got"),
        ({"rl_kd": [1]}, BASE, "rl_kd: got 1 values"),
        ({"observations": ["mine/phase"]}, BASE, "unknown term 'mine/phase'"),
    ],
)
def test_a_faulty_rl_sar_file_is_refused_by_name(tmp_path, changes, base, message):
    with pytest.raises(InputError, match=message):
        import_rl_sar(tmp_path, changes, base=base)


def test_unitree_rl_gym_holds_the_joints_that_its_policy_does_not_drive(tmp_path):
    config = {"control_dt": 0.04, "leg_joint2motor_idx": [3, 0], "kps": [20, 21], "kds": [1, 1]}
    config |= {"arm_waist_joint2motor_idx": [1, 2], "arm_waist_kps": [30, 31]}
    config |= {"arm_waist_kds": [2, 2], "arm_waist_target": [0.05, 0], "default_angles": [0.1, 0]}
    config |= {"ang_vel_scale": 0.25, "dof_pos_scale": 1, "dof_vel_scale": 0.05}
    config |= {"action_scale": 0.25, "cmd_scale": [2, 2, 0.25], "max_cmd": [0.1, 0, 0]}
    write_yaml(tmp_path / "deploy_real/configs/table.yaml", config)
    onnx = linear(tmp_path / "pre_train/table/motion.onnx", weights(17, 2))
    check = import_policy(onnx, table_mjcf(tmp_path / "table.xml"), tmp_path / "out").check
    robot = check.robot
    assert robot.servo.stiffness.tolist() == [21, 30, 31, 20]
    assert check.verdict.behaves  # by standing, which confirms no order
    assert "a guess that the rollout does not confirm" in check.warnings[0]
    action = np.zeros(2)
    for tick, (state, velocity, command) in enumerate(ticks(robot)):
        angle = 2 * np.pi * tick * 0.04 / 0.8
        seen = [0.25 * state.base.angular_velocity, in_base(state, [0, 0, -1])]
        seen += [velocity * [2, 2, 0.25], state.position[[3, 0]] - [0.1, 0]]
        seen += [0.05 * state.velocity[[3, 0]], action, [np.sin(angle), np.cos(angle)]]
        action = np.concatenate(seen) @ weights(17, 2)
        wanted = [0.25 * action[1], 0.05, 0, 0.1 + 0.25 * action[0]]
        np.testing.assert_allclose(command, wanted, atol=1e-6)


def test_limx_joins_its_encoder_of_the_history_to_its_actor(tmp_path):
    control = {"stiffness": 20, "damping": 1, "action_scale_pos": 0.25, "decimation": 20}
    scales = {"lin_vel": 2, "ang_vel": 0.25, "dof_pos": 1, "dof_vel": 0.05}
    settings = {
        "loop_frequency": 500,
        "joint_names": JOINTS,
        "init_state": {"default_joint_angle": dict(zip(JOINTS, POSE.tolist(), strict=True))},
        "control": control | {"user_torque_limit": 9},
        "normalization": {"obs_scales": scales, "clip_scales": {"clip_actions": 100}},
    }
    write_yaml(tmp_path / "params.yaml", {"PointfootCfg": settings})
    onnx = linear(tmp_path / "policy/isaacgym/policy.onnx", weights(3 + 24 + 3, 4))
    table = table_mjcf(tmp_path / "table.xml")
    with pytest.raises(InputError, match="needs its encoder"):
        import_policy(onnx, table, tmp_path / "out")
    linear(onnx.with_name("encoder.onnx"), 10 * weights(48, 3))
    robot = import_policy(onnx, table, tmp_path / "out").check.robot
    action, last = np.zeros(4), None
    for tick, (state, velocity, command) in enumerate(ticks(robot)):
        angle = 2 * np.pi * 2 * tick * 0.04
        now = [0.25 * state.base.angular_velocity, in_base(state, [0, 0, -1])]
        now += [state.position - POSE, 0.05 * state.velocity, action]
        now += [[np.sin(angle), np.cos(angle), 2, 0.5, 0.5, 0.1]]
        latent, last = np.concatenate([*(last or now), *now]) @ (10 * weights(48, 3)), now
        action = np.concatenate([latent, *now, velocity * [2, 2, 0.25]]) @ weights(30, 4)
        np.testing.assert_allclose(command, POSE + 0.25 * action, atol=1e-6)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(("task", "protocol"), [("Hopper", 4), ("Walker2d", 5), ("HalfCheetah", 4)])
def test_a_gymnasium_policy_sees_and_does_what_it_did_there(tmp_path, task, protocol):
    env, rng = gymnasium.make(f"{task}-v5").unwrapped, np.random.default_rng(0)
    size, motors = env.observation_space.shape[0], env.model.nu
    mean, matrix = rng.normal(size=size), 30 * weights(size, motors)
    moments = SimpleNamespace(mean=mean, var=np.full(size, 4.0))
    saved = SimpleNamespace(obs_rms=moments, norm_obs=True, clip_obs=5.5, epsilon=0.0)
    saved.venv = Touch(tmp_path / "ran")
    (tmp_path / "stats.pkl").write_bytes(pickle.dumps(saved, protocol))
    onnx = linear(tmp_path / "policy.onnx", matrix)
    imported = import_policy(
        onnx, env.fullpath, tmp_path / "out", vecnormalize=tmp_path / "stats.pkl"
    )
    robot = imported.check.robot
    assert not (tmp_path / "ran").exists()
    assert (imported.format, robot.spec.task.kind, robot.scene.planar) == ("Gymnasium", "run", True)
    assert robot.period == pytest.approx(env.dt)
    policy = LearnedPolicy(robot)
    for _ in range(5):
        qpos, qvel = rng.normal(size=env.model.nq), 8 * rng.normal(size=env.model.nv)
        env.set_state(qpos, qvel)
        action = np.clip(np.clip((env._get_obs() - mean) / 2, -5.5, 5.5) @ matrix, -1, 1)
        command = policy.act(robot.scene.state(qpos, qvel), Goal(0.0, np.zeros(3), np.zeros(3)))
        np.testing.assert_allclose(command, action * env.model.actuator_gear[:, 0], atol=1e-3)


def test_a_file_that_is_unreadable_or_of_no_known_format_is_named(tmp_path):
    onnx, table = linear(tmp_path / "policy.onnx", weights(7, 4)), table_mjcf(tmp_path / "t.xml")
    with pytest.raises(InputError, match=r"other.yaml: describes no policy"):
        import_policy(
            onnx, table, tmp_path / "out", [write_yaml(tmp_path / "other.yaml", {"a": 1})]
        )
    (tmp_path / "config.yaml").write_text("a: [")
    linear(tmp_path / "encoder.onnx", weights(7, 4))
    warnings = "\n".join(import_policy(onnx, table, tmp_path / "out").check.warnings)
    assert "config.yaml, line 1: not valid YAML" in warnings
    assert "encoder.onnx, pass that as --encoder" in warnings
