import hashlib
import json

import numpy as np
import pytest
from onnx import helper
from synthetic_exports import JOINTS, save, table_mjcf, ticks, weights, write_yaml

from nextstate.core.errors import InputError
from nextstate.policy.importers.importer import import_policy

ORDER, POSE = [2, 0, 3, 1], np.float32([0.1, -0.1, 0.12, -0.12])
NAMES = [JOINTS[index] for index in ORDER]
START = np.float32([1, 2, 3, 4])


def port(name, kind=None, names=None, size=4, **more):
    return {
        "name": name,
        "shape": [1, size],
        "kind": kind,
        "element_names": names and [names],
    } | more


def bundle(folder, matrix, change=lambda data: None):
    """One model builds the observation, and a second acts, with the last action fed back."""
    inputs = [
        port("q", "state/joint/position", NAMES),
        port("turn", "state/body/rotation", ["qw", "qx", "qy", "qz"]),
        port("asked", "command/body/velocity"),
        port("last"),
    ]
    nodes = [helper.make_node("Concat", [each["name"] for each in inputs], ["seen"], axis=1)]
    save(folder / "sense.onnx", nodes, {each["name"]: [1, 4] for each in inputs}, ["seen"], {})
    nodes = [
        helper.make_node("MatMul", ["seen", "w"], ["raw"]),
        helper.make_node("Mul", ["raw", "scale"], ["scaled"]),
        helper.make_node("Add", ["scaled", "pose"], ["target"]),
        helper.make_node("Identity", ["stiffness"], ["kp"]),
        helper.make_node("Identity", ["damping"], ["kd"]),
    ]
    constants = {"w": matrix, "scale": np.float32([0.25]), "pose": POSE}
    constants |= {"stiffness": np.float32([[20, 21, 22, 23]]), "damping": np.float32([[1.1] * 4])}
    save(folder / "act.onnx", nodes, {"seen": [1, 16]}, ["raw", "target", "kp", "kd"], constants)
    outputs = [port("raw"), port("target", "target/joint/position", NAMES)]
    models = {
        "act": {
            "inputs": [port("seen", size=16)],
            "outputs": [*outputs, port("kp", "kp", NAMES), port("kd", "kd", NAMES)],
        },
        "sense": {"inputs": inputs, "outputs": [port("seen", size=16)]},
    }
    for name, model in models.items():
        digest = hashlib.sha256((folder / f"{name}.onnx").read_bytes()).hexdigest()
        model["parameters"] = {"model_path": f"{name}.onnx", "backend": "onnx", "sha256sum": digest}
    header = json.dumps({"sense/last": {"dtype": "F32", "shape": [1, 4], "data_offsets": [0, 16]}})
    start = len(header).to_bytes(8, "little") + header.encode() + START.tobytes()
    (folder / "start.safetensors").write_bytes(start)
    pipeline = {
        "data_flow": {"sense/seen": ["act/seen"]},
        "feedback_flow": {"act/raw": ["sense/last"]},
        "initial_values": "start.safetensors",
        "configs": {"frequency": 25},
    }
    change(data := {"models": models, "pipeline": pipeline})
    path = write_yaml(folder / "bundle.yaml", data)
    return import_policy(path, table_mjcf(folder / "table.xml"), folder / "out")


def without_fourth_command():
    matrix = weights(16, 4)
    matrix[11] = 0
    return matrix


def test_a_pipeline_becomes_one_network_whose_gains_and_pose_are_measured(tmp_path):
    matrix = without_fourth_command()
    imported = bundle(tmp_path, matrix)
    robot = imported.check.robot
    assert (imported.format, robot.spec.rate) == ("LEAPP", 25)
    assert robot.servo.stiffness[ORDER].tolist() == [20, 21, 22, 23]
    assert robot.servo.damping.tolist() == [1.1] * 4
    np.testing.assert_allclose(robot.home[ORDER], POSE, atol=1e-6)
    action = START
    for state, velocity, command in ticks(robot):
        turn = np.roll(state.base.orientation, 1) * np.sign(state.base.orientation[3])
        action = np.concatenate([state.position[ORDER], turn, velocity, [0], action]) @ matrix
        np.testing.assert_allclose(command[ORDER], POSE + 0.25 * action, atol=1e-6)


def test_a_command_with_more_than_velocities_has_to_be_supplied(tmp_path):
    with pytest.raises(InputError, match=r"asked: has 4 values.*--term asked="):
        bundle(tmp_path, weights(16, 4))


def setting(*keys, to):
    def change(data):
        for key in keys[:-1]:
            data = data[key]
        data[keys[-1]] = to

    return change


def test_joints_without_names_are_a_stated_guess(tmp_path):
    change = setting("models", "sense", "inputs", 0, "element_names", to=None)
    imported = bundle(tmp_path, without_fourth_command(), change)
    assert imported.check.robot.spec.policy.joints == NAMES
    assert "order of policy.joints is a guess" in imported.check.warnings[-1]


SENSE, ACT = ("models", "sense"), ("models", "act")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (setting(*ACT, "parameters", "sha256sum", to="0"), "is not the model whose sha256sum"),
        (setting(*ACT, "parameters", "backend", to="jit"), "has the backend 'jit'"),
        (setting(*ACT, "outputs", 1, "kind", to=None), "no output has a kind like target"),
        (
            setting(*ACT, "outputs", 1, "kind", to="target/body/position"),
            "its outputs are target/b",
        ),
        (setting(*ACT, "outputs", 0, "kind", to="kp"), "raw: changes with time"),
        (setting(*SENSE, "inputs", 0, "shape", to=[1, 5]), "has the inputs"),
        (setting(*SENSE, "inputs", 1, "kind", to="state/wrench"), "unknown term 'turn'"),
        (
            setting(*SENSE, "inputs", 1, "isaaclab_connection", to="state:cube:root_quat_w"),
            "'turn'",
        ),
        (setting("pipeline", "initial_values", to="gone"), "gone is missing"),
        (setting("pipeline", "initial_values", to="act.onnx"), "not the bundle's safetensors"),
        (setting("pipeline", "data_flow", to={"sense/x": ["act/seen"]}), "no model has both ends"),
    ],
)
def test_a_faulty_bundle_is_refused_by_name(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        bundle(tmp_path, without_fourth_command(), change)
    assert not (tmp_path / "out").exists()
