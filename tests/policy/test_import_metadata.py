import numpy as np
import pytest
from onnx import TensorProto, helper
from scipy.spatial.transform import Rotation
from synthetic_exports import (
    JOINTS,
    as_csv,
    in_base,
    linear,
    quadruped_urdf,
    random_state,
    save,
    table_mjcf,
    weights,
)

from nextstate.core.errors import InputError
from nextstate.core.ticks import Base, State
from nextstate.policy.importers.importer import import_policy
from nextstate.policy.learned.goals import Goal
from nextstate.policy.learned.policy import LearnedPolicy

ORDER = [3, 1, 0, 2]
POSE = [0.1, -0.1, -0.12, 0.12]
METADATA = {
    "joint_names": as_csv(f"robot/{JOINTS[index]}" for index in ORDER),
    "joint_stiffness": as_csv([20, 21, 22, 23]),
    "joint_damping": as_csv([1] * 4),
    "default_joint_pos": as_csv(POSE),
    "command_names": "twist",
    "observation_names": "joint_pos",
    "action_scale": "0.25",
}
STILL = Goal(0.0, np.zeros(3), np.zeros(3))


def run_import(folder, size, changes, description=None):
    onnx = linear(folder / "policy.onnx", weights(size, 4), METADATA | changes)
    return import_policy(onnx, description or table_mjcf(folder / "table.xml"), folder / "out")


def test_mjlab_terms_are_read_at_the_descriptions_imu(tmp_path):
    site = '<site name="imu" pos="0.1 -0.05 0.02" euler="0 0 90"/>'
    sensors = '<sensor><velocimeter site="imu"/><gyro site="imu"/></sensor>'
    changes = {
        "observation_names": "base_lin_vel,base_ang_vel,joint_pos,actions,command",
        "observation_terms_scale": "1.000,0.100;0.200;0.300,1.000,1.000,2.000",
        "observation_terms_clip": "-inf;inf,-inf;inf,-0.500;inf,-inf;inf,-inf;inf",
        "observation_terms_history_length": "0.000,0.000,2.000,0.000,0.000",
    }
    description = table_mjcf(tmp_path / "table.xml", site, rest=sensors)
    imported = run_import(tmp_path, 21, changes, description)
    robot = imported.check.robot
    assert (imported.format, robot.spec.rate, robot.fallback) == ("mjlab metadata", 50, "damp")
    assert robot.servo.stiffness[ORDER].tolist() == [20, 21, 22, 23]
    assert "does not follow its velocity commands" in imported.check.warnings[0]
    assert "does not normalise" in imported.check.warnings[1]

    policy, rng = LearnedPolicy(robot), np.random.default_rng(0)
    into_imu = Rotation.from_euler("z", -90, degrees=True).apply
    action, before = np.zeros(4), None
    for _ in range(3):
        state, velocity = random_state(rng, 4), rng.normal(size=3)
        spin = state.base.angular_velocity
        speed = in_base(state, state.base.velocity) + np.cross(spin, [0.1, -0.05, 0.02])
        pose = np.maximum(state.position[ORDER] - POSE, -0.5)
        history = [pose if before is None else before, pose]
        terms = [into_imu(speed), into_imu(spin) * [0.1, 0.2, 0.3], *history, action, 2 * velocity]
        action, before = np.concatenate(terms) @ weights(21, 4), pose
        command = policy.act(state, Goal(0.0, velocity, np.zeros(3)))
        np.testing.assert_allclose(command[ORDER], POSE + 0.25 * action, atol=1e-6)


def test_a_urdf_gets_a_floor_motors_and_feet_and_an_unstated_history_is_inferred(tmp_path):
    changes = {"observation_names": "projected_gravity,joint_pos"}
    imported = run_import(tmp_path, 21, changes, quadruped_urdf(tmp_path / "robot.urdf"))
    robot, assumed = imported.check.robot, "\n".join(imported.assumptions)
    assert imported.check.verdict.behaves
    assert [term.history for term in robot.spec.policy.observations] == [3, 3]
    assert robot.max_effort.tolist() == [30] * 4
    assert robot.rotor_inertia.min() > 0
    assert 0.2 < robot.scene.height < 0.27  # on its legs, and not on its trunk
    for said in ("3 ticks", "no floor", "stand-in shape: FL_hip, FR_hip", "rotor_inertia"):
        assert said in assumed


def test_joints_without_actuators_stay_passive(tmp_path):
    motors = "".join(f'<motor joint="{name}"/>' for name in JOINTS[1:])
    description = table_mjcf(tmp_path / "table.xml", rest=f"<actuator>{motors}</actuator>")
    changes = {"joint_stiffness": as_csv([20, 21, 23]), "joint_damping": as_csv([1] * 3)}
    onnx = linear(tmp_path / "policy.onnx", weights(4, 3), METADATA | changes)
    robot = import_policy(onnx, description, tmp_path / "out").check.robot
    np.testing.assert_allclose(robot.servo.stiffness, [0, 21, 23, 20], atol=0.01)


def test_beyond_mimic_tracks_the_motion_in_its_export_from_where_the_robot_stands(tmp_path):
    frames = np.arange(3, dtype=np.float32)
    turns = Rotation.from_euler("z", (1.0 + 0.1 * frames)[:, None]).as_quat()[:, [3, 0, 1, 2]]
    places = [[5 + 0.1 * frame * np.cos(1), 7 + 0.1 * frame * np.sin(1), 0.25] for frame in frames]
    motion = {
        "joint_pos": POSE + 0.01 * frames[:, None],
        "joint_vel": np.ones((3, 4)) * frames[:, None],
        "body_pos_w": np.stack([np.zeros((3, 3)), places], axis=1),
        "body_quat_w": np.stack([turns[::-1], turns], axis=1),
    }
    nodes = [
        helper.make_node("MatMul", ["obs", "w"], ["actions"]),
        helper.make_node("Min", ["time_step", "last"], ["clamped"]),
        helper.make_node("Cast", ["clamped"], ["frame"], to=TensorProto.INT64),
        *(helper.make_node("Gather", [f"all_{name}", "frame"], [name]) for name in motion),
    ]
    constants = {f"all_{name}": np.float32(values) for name, values in motion.items()}
    constants |= {"w": weights(17, 4), "last": np.array(2, np.float32)}
    metadata = METADATA | {
        "command_names": "motion",
        "observation_names": "command,motion_anchor_pos_b,motion_anchor_ori_b",
        "observation_history_lengths": "1.000,1.000,1.000",
        "anchor_body_name": "trunk",
        "body_names": "FL_foot,trunk",
    }
    inputs = {"obs": [1, 17], "time_step": [1, 1]}
    onnx = save(tmp_path / "policy.onnx", nodes, inputs, ["actions", *motion], constants, metadata)
    imported = import_policy(onnx, table_mjcf(tmp_path / "table.xml"), tmp_path / "out")
    assert imported.format == "BeyondMimic metadata"
    assert (imported.check.verdict.behaves, imported.check.verdict.is_judged) == (True, True)

    policy = LearnedPolicy(imported.check.robot)
    facing = Rotation.from_euler("z", -2.0).as_quat()
    base = Base(np.array([1.0, 2.0, 0.2]), facing, np.zeros(3), np.zeros(3))
    for frame in (0, 1, 2, 2):
        turn = Rotation.from_euler("z", 0.1 * frame).as_matrix()[:, :2].ravel()
        seen = [motion["joint_pos"][frame], [frame] * 4, [0.1 * frame, 0, 0.05], turn]
        policy.act(State(np.zeros(4), np.zeros(4), base), STILL)
        np.testing.assert_allclose(
            policy.last_action, np.concatenate(seen) @ weights(17, 4), atol=1e-6
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"joint_names": "a,b,c,d"}, "joint_names: 'a' is no .* Accepted: FL_hip_joint"),
        ({"joint_damping": "1.000,1.000"}, "joint_damping: got 2 values. Accepted: 4"),
        ({"default_joint_pos": "0,0,nan,0"}, "default_joint_pos: got 'nan'"),
        ({"action_scale": "1,2"}, "action_scale: got 2 values"),
        ({"observation_names": "foot_contact,joint_pos,scan"}, "terms 'foot_contact', 'scan'"),
        ({"observation_names": "command", "command_names": "ee_pose"}, "unknown term 'command'"),
        ({"observation_names": "command", "command_names": "motion"}, "holds its motion"),
        ({"observation_names": "joint_pos,base_ang_vel"}, "joint_pos_rel 4, base_ang_vel 3"),
        ({"observation_history_lengths": "1.500"}, "whole numbers"),
    ],
)
def test_faulty_metadata_is_refused_by_name(tmp_path, changes, message):
    with pytest.raises(InputError, match=message) as refusal:
        run_import(tmp_path, 4, changes)
    assert str(refusal.value).startswith(str(tmp_path / "policy.onnx"))
    assert not (tmp_path / "out").exists()
