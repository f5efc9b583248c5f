import numpy as np
import pytest

from nextstate.core.errors import InputError
from nextstate.robot.robot import Robot, load_robot


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rate: 100", "rate: fast", r"rate: .*valid number.*'fast'"),
        ("rate: 100", "rate: .nan", r"rate: .*finite"),
        ("rate: 100", "rates: 100", r"unknown field 'rates'. Did you mean 'rate'"),
        ("rate: 100", "rate: 100\nrate: 50", r"line \d+.*'rate' is given twice"),
        ("rate: 100", "rate: [100", r"line \d+: not valid YAML"),
        ("kind: effort", "kind: torque", r"command.kind: .*'effort', 'velocity' or 'position'"),
        ("kind: effort", "kind: position", r"joints\[0\].stiffness"),
        ("format_version: 1", "format_version: 9", r"format_version: .*up to 1"),
        ("lbr_iiwa_joint_3", "elbow", r"joints\[2\].name: 'elbow'.*Accepted: lbr_iiwa_joint_1"),
        ("lbr_iiwa_joint_3", "lbr_iiwa_joint_1", r"joints\[2\].name.*twice"),
        ("home: 0.4", "home: 4", r"joints\[1\]: home \(4.0\) must lie in"),
        ("model.urdf", "missing.urdf", r"description: .*missing.urdf"),
    ],
)
def test_a_wrong_robot_file_names_file_field_and_remedy(iiwa, tmp_path, old, new, message):
    path = tmp_path / "my robot.yaml"
    path.write_text(iiwa.path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"my robot.yaml.*{message}"):
        load_robot(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_robot_file_saved_on_windows_loads(iiwa, tmp_path, encoding):
    text = "# 90° turned\n" + iiwa.path.read_text()
    (tmp_path / "r.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load_robot(tmp_path / "r.yaml").spec == iiwa.spec


def test_an_unknown_robot_lists_the_shipped_ones():
    with pytest.raises(InputError, match=r"'kuka' is neither.*iiwa"):
        load_robot("kuka")


def test_joints_may_be_listed_in_any_order(iiwa):
    order = [3, 0, 6, 1, 5, 2, 4]
    spec = iiwa.spec.model_copy(update={"joints": [iiwa.spec.joints[i] for i in order]})
    ours, theirs = iiwa.dynamics, Robot(spec, iiwa.description, iiwa.path).dynamics
    motion = np.random.default_rng(0).uniform(-1, 1, (3, 7))
    np.testing.assert_allclose(theirs.inverse(*motion[:, order]), ours.inverse(*motion)[order])
    np.testing.assert_allclose(
        theirs.mass_matrix(motion[0, order]), ours.mass_matrix(motion[0])[np.ix_(order, order)]
    )
    np.testing.assert_allclose(
        theirs.regressor(*motion[:, order]) @ theirs.body_parameters.ravel(),
        (ours.regressor(*motion) @ ours.body_parameters.ravel())[order],
    )
