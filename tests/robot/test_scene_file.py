import numpy as np
import pytest
import yaml
from collision_tools import initialised, rods

from nextstate.control.stored import check_robot, made_for
from nextstate.core.errors import InputError
from nextstate.policy.tracking.workspace import workspace_of
from nextstate.rl.robot_files import robot_file_text
from nextstate.robot.description.bodies import mass_properties
from nextstate.robot.robot import Robot, load_robot
from nextstate.robot.spec.scene_file import Body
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


CUBE = "".join(f"v {x} {y} {z}\n" for x in (0, 0.2) for y in (0, 0.1) for z in (0, 0.3)) + "".join(
    f"f {face}\n" for face in ("1 2 4 3", "5 7 8 6", "1 5 6 2", "3 4 8 7", "1 3 7 5", "2 6 8 4")
)


@pytest.mark.parametrize(
    ("scene", "message"),
    [
        ({"objects": [BOX | {"sphere": 0.1}]}, r"objects\[0\]: it has box and sphere"),
        ({"objects": [{"name": "a", "parts": [{}]}]}, r"parts\[0\]: it has no shape"),
        ({"objects": [{"name": "a", "mesh": "a.obj"}]}, r"objects\[0\].mesh: there is no file"),
        ({"objects": [{"name": "a", "mesh": "g.urdf"}]}, "is flat, or cannot be read"),
        ({"objects": [BOX | {"center_of_mass": [0, 0, 0]}]}, "center_of_mass needs a mass"),
        ({"objects": [BOX | {"mass": 1, "inertia": [1, 1, 1, 0, 0, 0]}]}, "no body has this"),
        ({"tool": {"link": "hand"}}, r"scene.yaml: tool.link: there is no link 'hand'"),
        ({"tool": {"link": "base"}}, "'base' is no moving link"),
    ],
)
def test_a_bad_body_is_refused(write_gantry, scene, message):
    with pytest.raises(InputError, match=message):
        write_gantry(scene)


def test_parts_and_a_mesh_have_the_inertia_of_the_box_that_they_fill(tmp_path):
    (tmp_path / "cube.obj").write_text(CUBE)
    halves = [
        {"box": [0.2, 0.1, 0.1], "position": [0.1, 0.05, 0.05]},
        {"box": [0.1, 0.2, 0.2], "position": [0.1, 0.05, 0.2], "rpy": [0, 0, np.pi / 2]},
    ]
    for shape in ({"mesh": "cube.obj"}, {"parts": halves}):
        found = mass_properties(Body(mass=12, **shape), tmp_path)
        assert found.centre == pytest.approx([0.1, 0.05, 0.15])
        assert found.inertia == pytest.approx(np.diag([0.1, 0.13, 0.05]), abs=1e-7)


def test_a_tool_weighs_once_and_a_model_knows_whether_it_was_there(write_gantry, tmp_path):
    tool = {"link": "z_link", "sphere": 0.01}
    bare, light, heavy = (write_gantry({"tool": t}) for t in (None, tool, tool | {"mass": 0.5}))
    again = Robot(heavy.spec, heavy.description, heavy.path)
    for robot, mass in ((again, 1.5), (heavy.in_scene(bare.scene_file), 1.0)):
        assert robot.dynamics.gravity(robot.home)[2] == pytest.approx(9.81 * mass)
    check_robot(made_for(bare), light, tmp_path)
    check_robot(made_for(light), bare, tmp_path)
    with pytest.raises(InputError, match="made without the tool of"):
        check_robot(made_for(bare), heavy, tmp_path)
    with pytest.raises(InputError, match="another tool"):
        check_robot(made_for(heavy), bare, tmp_path)


def test_a_floating_robot_has_no_objects_to_work_on(stool, tmp_path):
    (tmp_path / "scene.yaml").write_text(yaml.safe_dump({"objects": [BOX | {"mass": 1}]}))
    with pytest.raises(InputError, match="need a fixed base"):
        stool.in_scene(tmp_path / "scene.yaml")
