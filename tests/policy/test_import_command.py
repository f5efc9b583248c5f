import json

import numpy as np
import pytest
import yaml
from onnx import helper
from synthetic_exports import arm_urdf, linear, save, table_mjcf, weights
from typer.testing import CliRunner

from nextstate.cli.app import build_app
from nextstate.core.errors import InputError
from nextstate.policy.importers.importer import import_policy
from nextstate.policy.learned.goals import Goal
from nextstate.policy.learned.policy import LearnedPolicy


def run(*words):
    return CliRunner().invoke(build_app(), ["policy", *map(str, words)], catch_exceptions=False)


def test_an_export_that_says_nothing_gets_a_spec_to_complete_and_check(tmp_path):
    onnx, out = linear(tmp_path / "policy.onnx", weights(7, 4)), tmp_path / "out"
    description = table_mjcf(tmp_path / "table.xml")
    result = run("import", onnx, "--description", description, "--out", out, "--json")
    summary = json.loads(result.stdout)
    assert (result.exit_code, summary["format"], summary["rollout"]) == (0, "none", None)
    assert f"policy check --robot {out}" in result.stderr
    assert "# The network takes 7 values" in (out / "robot.yaml").read_text()
    with pytest.raises(InputError, match="takes 7 values, and the terms give 24: base_lin_vel 3"):
        run("check", "--robot", out)

    spec = yaml.safe_load((out / "robot.yaml").read_text())
    spec["policy"]["observations"] = [{"term": "projected_gravity"}, {"term": "joint_pos_rel"}]
    (out / "robot.yaml").write_text(yaml.safe_dump(spec))
    result = run("check", "--robot", out)
    assert (result.exit_code, "The policy behaves" in result.stdout) == (0, True)

    spec["policy"]["action"]["offset"] = 1.0
    spec["base"] = {"min_height": 0.2}
    (out / "robot.yaml").write_text(yaml.safe_dump(spec))
    result = run("check", "--robot", out, "--json")
    assert (result.exit_code, json.loads(result.stdout)["rollout"]["fell"]) == (1, True)


def test_an_action_that_feeds_on_itself_is_a_warning_and_no_failure(tmp_path):
    metadata = {"joint_names": "shoulder,elbow", "observation_names": "joint_pos_cos_sin,actions"}
    onnx = linear(tmp_path / "policy.onnx", np.vstack([weights(4, 2), 1.5 * np.eye(2)]), metadata)
    out, description = tmp_path / "out", arm_urdf(tmp_path / "arm.urdf")
    result = run("import", onnx, "--description", description, "--out", out)
    assert result.exit_code == 0
    assert "its action blew up after" in result.stderr
    assert "blows up while the robot does not move" in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an ONNX network"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PK\x03\x04 a zip", "torch.onnx.export"),
        (None, "is not a file"),
    ],
)
def test_other_files_are_told_from_onnx(tmp_path, content, message):
    if content is not None:
        (tmp_path / "policy.onnx").write_bytes(content)
    with pytest.raises(InputError, match=message):
        import_policy(tmp_path / "policy.onnx", "robot.urdf", tmp_path / "out")


def test_missing_weights_a_wrong_robot_and_a_used_folder_are_refused(tmp_path):
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx, out = linear(tmp_path / "policy.onnx", weights(7, 4), **options), tmp_path / "out"
    arm = arm_urdf(tmp_path / "arm.urdf")
    with pytest.raises(InputError, match="has 2 independent joints, and the policy gives 4"):
        import_policy(onnx, arm, out)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(InputError, match=r"weights.bin, which is missing"):
        import_policy(onnx, arm, out)
    assert not out.exists()
    with pytest.raises(InputError, match="already exists"):
        import_policy(onnx, arm, tmp_path)


@pytest.mark.parametrize(("cosine", "at_rest"), [(0.0, [1, -1, 0, 0]), (-0.1, [-1, -1, 0, 0])])
def test_playgrounds_phase_stands_at_pi_if_the_normaliser_saw_that(tmp_path, cosine, at_rest):
    mean = np.float32([0] * 24 + [cosine, cosine, 0, 0])
    nodes = [
        helper.make_node("Sub", ["obs", "mean"], ["centred"]),
        helper.make_node("MatMul", ["centred", "w"], ["actions"]),
    ]
    constants = {"mean": mean, "w": np.zeros((28, 4), np.float32)}
    onnx = save(tmp_path / "policy.onnx", nodes, {"obs": [1, 28]}, ["actions"], constants)
    robot = import_policy(onnx, table_mjcf(tmp_path / "table.xml"), tmp_path / "out").check.robot
    observations = LearnedPolicy(robot).observations
    for speed, wanted in ((0.0, at_rest), (0.5, [1, -1, 0, 0])):
        goal = Goal(0.0, np.array([speed, 0, 0]), np.zeros(3))
        seen = observations.observe(robot.at_rest(), goal, np.zeros(4))
        np.testing.assert_allclose(seen[-4:], wanted, atol=1e-9)
