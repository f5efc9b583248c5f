import pytest
import yaml
from collision_tools import initialised, rods

from nextstate.core.errors import InputError
from nextstate.policy.tracking.workspace import workspace_of
from nextstate.rl.robot_files import robot_file_text
from nextstate.robot.robot import load_robot
from nextstate_ros.identity import Identity

BOX = {"name": "box", "box": [0.1, 0.1, 0.1], "position": [1, 0, 0]}


@pytest.mark.parametrize(
    ("scene", "message"),
    [
        ({"format_version": 3}, "upgrade"),
        ({"boxes": []}, "unknown field 'boxes'"),
        ({"floor": False}, "floor: got a yes or no"),
        ({"objects": [BOX, BOX]}, "'box' is listed twice"),
        ({"objects": [BOX | {"box": [400, 300, 20]}]}, r"objects\[0\].box\[0\]: accepted: metres"),
        ({"objects": [BOX | {"box": [1, 0, 1]}]}, "over 0"),
        ({"objects": [BOX | {"rpy": [0, 0, 90]}]}, "radians"),
        ({"objects": [{"name": "box", "box": [1, 1, 1]}]}, "position"),
        ({"ignore": [["rod1", "rod9"]]}, "'rod9' has no shape. Accepted: rod1, rod2"),
    ],
)
def test_a_bad_scene_is_refused(tmp_path, scene, message):
    with pytest.raises(InputError, match=message):
        workspace_of(initialised(tmp_path, rods(tmp_path), scene=scene))


def test_a_robot_file_is_refused_without_its_scene(tmp_path):
    path = initialised(tmp_path, rods(tmp_path), scene={"floor": -1}).path
    (tmp_path / "scene.yaml").unlink()
    with pytest.raises(InputError, match=r"robot\.yaml: scene: .*scene\.yaml"):
        load_robot(path)


def test_a_client_and_a_graph_must_have_the_same_scene(tmp_path):
    urdf = rods(tmp_path)
    graph = Identity.of(initialised(tmp_path, urdf, scene={"objects": [BOX]}), simulated=False)
    graph = Identity.from_text(graph.text())
    assert not graph.differences(initialised(tmp_path, urdf, scene={"objects": [BOX]}))
    assert graph.differences(initialised(tmp_path, urdf, scene={"objects": []})) == ["scene"]


def test_a_robot_file_written_elsewhere_keeps_its_scene(tmp_path):
    policy = {"observations": [{"term": "joint_pos"}]}
    robot = initialised(tmp_path, rods(tmp_path), scene={"floor": -1}, policy=policy)
    assert yaml.safe_load(robot_file_text(robot, tmp_path / "run"))["scene"] == "../scene.yaml"
