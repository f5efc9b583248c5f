"""Reading and repairing URDF."""

import random
from xml.etree import ElementTree

import mujoco
import numpy as np
import pinocchio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from nextstate.core.errors import InputError
from nextstate.robot.description import urdf, xml_reader
from nextstate.robot.description.description import load_description, resolve_description
from nextstate.robot.description.urdf_inertia import Inertial
from nextstate.robot.drafting.robot_file import draft_robot_file
from nextstate.robot.dynamics import Dynamics
from nextstate.robot.robot import load_robot

ARM = """<?xml version="1.0"?>
<robot name="arm">
  <joint name="weld" type="fixed"><parent link="world"/><child link="base"/><axis xyz="0 0 0"/></joint>
  <link name="base"/>
  <link name="Oberarm_ä">
    <inertial><origin xyz="0.2 0 0" rpy="0.1 0.2 0.3"/><mass value="2"/>
      <inertia ixx="0.01" iyy="0.03" izz="0.035" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><geometry><mesh filename="package://arm_description/meshes/upper.stl"/></geometry></visual>
    <visual><geometry><mesh filename="meshes/absent.stl"/></geometry></visual>
    <collision><geometry><capsule radius="0.04" length="0.4"/></geometry></collision>
  </link>
  <link name="hand">
    <inertial><origin xyz="0.1 0 0"/><mass value="1"/>
      <inertia ixx="0.001" iyy="0.001" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
  </link>
  <link name="finger"/>
  <link name="thumb"/>
  <joint name="wrist" type="continuous">
    <parent link="Oberarm_ä"/><child link="hand"/><origin xyz="0.4 0 0"/><axis xyz="0 2 0"/>
  </joint>
  <joint name="shoulder" type="revolute">
    <parent link="base"/><child link="Oberarm_ä"/><axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" effort="50" velocity="3"/><dynamics damping="0.2"/>
  </joint>
  <joint name="finger" type="prismatic">
    <parent link="hand"/><child link="finger"/><limit lower="0.01" upper="0.05"/>
  </joint>
  <joint name="thumb" type="prismatic">
    <parent link="hand"/><child link="thumb"/><limit lower="0" upper="0.05"/>
    <mimic joint="finger" offset="0.02"/>
  </joint>
  <gazebo><sensor:camera name="eye"/></gazebo>
  <xacro:never_defined/>
  <ros2_control><joint name="shoulder"><param name="max">${2*pi}</param></joint></ros2_control>
</robot>
"""  # noqa: E501


@pytest.fixture
def load(tmp_path):
    def load_text(text=ARM, encoding="utf-8"):
        path = tmp_path / "arm.urdf"
        path.write_bytes(text.encode(encoding))
        return load_description(path)

    return load_text


def test_repaired_urdf_keeps_the_joints_and_passes_ros_parser(load):
    description = load()
    joints = ElementTree.fromstring(description.urdf).findall("joint")
    assert [(joint.get("name"), joint.get("type")) for joint in joints] == [
        ("weld", "fixed"),
        ("wrist", "continuous"),
        ("shoulder", "revolute"),
        ("finger", "prismatic"),
        ("thumb", "prismatic"),
    ]
    assert description.joints == ("wrist", "shoulder", "finger")
    assert pinocchio.buildModelFromXML(description.urdf).nv == 4  # Pinocchio reads with urdfdom
    assert not description.floating_base


@pytest.mark.parametrize(
    ("topic", "name"),
    [("never defined", "world"), ("impossible", "hand"), ("guessed", "finger"), ("Mimic", "thumb")],
)
def test_each_repair_is_reported(load, topic, name):
    assert any(topic in line and name in line for line in load().assumptions)


def test_repair_leaves_a_repaired_file_alone(load):
    once = load()
    assert load(once.urdf).urdf == once.urdf


def test_pinocchio_and_mujoco_read_the_same_dynamics(load):
    description = load()
    joints, text = description.joints, description.simulation_urdf(description.joints)
    model = mujoco.MjModel.from_xml_string(text)
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    data, order = mujoco.MjData(model), [model.joint(name).id for name in joints]
    motion = np.random.default_rng(0).uniform(-1, 1, (3, 3))
    data.qpos[order], data.qvel[order], data.qacc[order] = motion
    mujoco.mj_inverse(model, data)
    expected = Dynamics(text, joints, np.zeros(3)).inverse(*motion)
    np.testing.assert_allclose(data.qfrc_inverse[order], expected, atol=1e-7)


def test_other_joints_are_locked_within_their_limits(load):
    links = Dynamics(load().simulation_urdf(["wrist"]), ["wrist"], np.zeros(1)).moving_links()
    assert set(links) == {"hand", "finger_link", "thumb_link"}
    np.testing.assert_allclose(links["finger_link"][1][:3, 3], [0.01, 0, 0])
    np.testing.assert_allclose(links["thumb_link"][1][:3, 3], [0.02, 0, 0])


def test_links_and_joints_are_named_apart_as_gazebo_demands(load):
    robot = ElementTree.fromstring(
        load(ARM.replace('"weld"', '"base"')).simulation_urdf(["finger"])
    )
    names = [part.get("name") for part in robot]
    assert len(set(names)) == len(names) and "world" not in names


def test_shapes_come_on_request_and_only_if_found(tmp_path):
    package = tmp_path / "download-main"
    (package / "meshes").mkdir(parents=True)
    (package / "urdf" / "v2").mkdir(parents=True)
    (package / "package.xml").write_text("<package><name>arm_description</name></package>")
    (package / "meshes" / "upper.stl").touch()
    (package / "urdf" / "v2" / "arm.urdf").write_text(ARM, "utf-8")
    description = load_description(package / "urdf" / "v2" / "arm.urdf")

    def shapes(**wanted):
        robot = ElementTree.fromstring(description.simulation_urdf(["wrist"], **wanted))
        return [shape.get("filename", shape.tag) for shape in robot.findall("link/*/geometry/*")]

    assert shapes() == []
    assert shapes(visuals=True) == [str(package / "meshes" / "upper.stl")]
    assert shapes(collisions=True) == ["cylinder"]


@pytest.mark.parametrize(
    ("variable", "inside"), [("AMENT_PREFIX_PATH", "share/bot"), ("ROS_PACKAGE_PATH", "bot")]
)
def test_packages_are_found_through_the_environment(tmp_path, monkeypatch, variable, inside):
    file = tmp_path / "workspace" / inside / "bot.urdf"
    file.parent.mkdir(parents=True)
    file.touch()
    with pytest.raises(InputError, match="--package bot=DIR"):
        resolve_description("package://bot/bot.urdf", tmp_path)
    monkeypatch.setenv(variable, str(tmp_path / "workspace"))
    assert resolve_description("package://bot/bot.urdf", tmp_path) == file


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_any_editor_s_file_reads_alike(load, encoding):
    saved = "\n<!-- licence -->\n" + ARM
    assert load(saved.replace("\n", "\r\n"), encoding).urdf == load().urdf


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('mass value="2"', 'mass value="2,5"', r"line 6: link 'Oberarm_ä': mass value is '2,5'"),
        ('mass value="2"', 'mass value="nan"', "Accepted: a finite number"),
        ('xyz="0.4 0 0"', 'xyz="0.4 0"', r"line 19: joint 'wrist'.*3 finite numbers"),
        ('xyz="0 2 0"', 'xyz="0 0 0"', "joint 'wrist': axis is zero"),
        ('"continuous"', '"hinge"', "type is 'hinge'. Accepted: revolute"),
        ('<parent link="base"/>', '<parent link="bsae"/>', "'bsae' is not defined. Accepted"),
        ('<parent link="base"/>', '<parent link="hand"/>', "form a loop"),
        ('<parent link="base"/>', "", "has no parent"),
        ('<child link="hand"/>', '<child link="base"/>', "child of 'weld' too"),
        ('joint name="wrist"', 'joint name="weld"', "a name of its own"),
        ("</robot>", "", "line 36: not valid XML"),
        ("robot", "sdf", "Accepted: <robot>"),
        ("<robot", '<!DOCTYPE r [<!ENTITY a "b">]><robot', "entity 'a'"),
        ("<gazebo>", "<a>" * 300, "up to 200 levels"),
    ],
)
def test_faults_name_the_file_the_place_and_the_fix(load, old, new, message):
    with pytest.raises(InputError, match=rf"arm\.urdf.*{message}"):
        load(ARM.replace(old, new))


@pytest.mark.parametrize(
    ("module", "limit"),
    [(xml_reader, "MAX_BYTES"), (xml_reader, "MAX_ELEMENTS"), (urdf, "MAX_LINKS")],
)
def test_files_past_a_limit_are_refused(load, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 3)
    with pytest.raises(InputError, match="Accepted: up to"):
        load()


@pytest.mark.parametrize(
    ("base", "limb", "kind", "floats"),
    [
        ("trunk", "thigh", "revolute", True),
        ("chassis", "roue", "continuous", True),
        ("world", "thigh", "revolute", False),
        ("palm", "finger", "revolute", False),
    ],
)
def test_legs_or_wheels_imply_a_floating_base(load, base, limb, kind, floats):
    limbs = "".join(
        f'<link name="{side}_{limb}"/><joint name="{side}" type="{kind}">'
        f'<parent link="{base}"/><child link="{side}_{limb}"/></joint>'
        for side in ("left", "right")
    )
    assert load(f'<robot><link name="{base}"/>{limbs}</robot>').floating_base == floats


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.floats(1e-3, 1e3), st.tuples(*[st.floats(-10, 10)] * 3), st.integers(0, 1000))
def test_any_inertia_becomes_possible_and_a_possible_one_stays(mass, moments, seed):
    axes = Rotation.random(random_state=seed).as_matrix()
    repaired = Inertial(mass, np.zeros(3), axes @ np.diag(moments) @ axes.T).possible()
    least, middle, most = np.linalg.eigvalsh(repaired.inertia)
    assert least > 0 and least + middle > most
    assert repaired.possible() is repaired


def damage(robot, rng):
    words = ["", "0", "-1", "1e-9", "5000", "inf", "x", "0 0 0", "1 2 3", "hand", "fixed", "world"]
    parent = rng.choice([element for element in robot.iter() if len(element)])
    element = rng.choice(list(parent))
    if not element.attrib or rng.random() < 0.2:
        parent.remove(element)
    else:
        element.set(rng.choice(sorted(element.attrib)), rng.choice(words))


def test_a_damaged_urdf_is_refused_or_gives_a_working_robot(tmp_path):
    path, out, loaded = tmp_path / "arm.urdf", tmp_path / "arm.yaml", 0
    for seed in range(100):
        rng, robot = random.Random(seed), xml_reader.parse_xml(ARM, "arm")
        for _ in range(3):
            damage(robot, rng)
        path.write_text(ElementTree.tostring(robot, encoding="unicode"), "utf-8")
        try:
            draft = draft_robot_file(str(path), out, kind=rng.choice(["effort", "position"]))
        except InputError as error:
            assert str(path) in str(error)
            continue
        out.write_text(draft.text(), "utf-8")
        result = load_robot(out)
        pinocchio.buildModelFromXML(result.description.urdf)
        assert np.linalg.eigvalsh(result.dynamics.mass_matrix(result.home)).min() > 0, seed
        loaded += 1
    assert 10 < loaded < 90
