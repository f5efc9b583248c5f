"""``export``: the files hold the robot that was identified, and all else as the user had it."""

import ast
import copy
import json
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
import trimesh
import yaml

from nextstate.cli.app import build_app
from nextstate.control.model import Model
from nextstate.control.model_files import save_model
from nextstate.control.physics import Motion, PhysicsLayer
from nextstate.core.errors import InputError
from nextstate.core.ticks import State, Timing
from nextstate.robot.robot import load_robot
from nextstate.sim.floating.body_parameters import BodyParameters
from nextstate.sim.mujoco.parameters import write_parameters
from nextstate.sysid.export.folder import TRAINERS, export
from nextstate.sysid.offline import inertias
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.results.parameter_file import FILE_NAME, save_parameters

SCENE = """<mujoco model="arm">
  <!-- Lab 2's arm: <joint name="elbow"/> sticks. -->
  <compiler meshdir="../meshes"/>
  <default>
    <default class="servo"><joint damping="0.2" armature='0.01'/>
      <position kp="30" dampratio="1" forcerange="-8 8"/></default>
  </default>
  <asset><mesh file="shell.stl"/></asset>
  <worldbody><include file="parts/links.xml"/></worldbody>
  <actuator>
    <position class="servo" joint="shoulder"/>
    <general joint="elbow" gainprm="20" biastype="affine" biasprm="0 -20 -1"/>
  </actuator>
</mujoco>
"""
LINKS = """<mujocoinclude>\r
  <body name="upper" childclass="servo">\r
    <inertial pos="0.1 0 0" euler="0 10 0" mass="1" diaginertia="0.01 0.02 0.02"/>\r
    <joint name="shoulder" axis="0 1 0"/>\r
    <geom type="mesh" mesh="shell"/>\r
    <body name="fore" pos="0.3 0 0">\r
      <joint name='elbow' axis="0 1 0" pos="-0.05 0 0"   frictionloss='0.1' />\r
      <geom type="capsule" fromto="0 0 0 0.2 0 0" size="0.02"/>\r
      <body name="tool" pos="0.2 0 0"><geom size="0.01"/></body>\r
    </body>\r
  </body>\r
</mujocoinclude>\r
"""


@pytest.fixture
def arm(tmp_path):
    (tmp_path / "own/xml/parts").mkdir(parents=True)
    (tmp_path / "own/meshes").mkdir()
    trimesh.creation.box((0.1, 0.1, 0.1)).export(tmp_path / "own/meshes/shell.stl")
    (tmp_path / "own/xml/scene.xml").write_text(SCENE)
    (tmp_path / "own/xml/parts/links.xml").write_bytes(LINKS.encode())
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "own/xml/scene.xml"))
    limits = {"max_velocity": 5, "max_effort": 8, "rotor_inertia": 0.01}
    joints = [
        {"name": name, "stiffness": float(-bias[1]), "damping": float(-bias[2]), **limits}
        for name, bias in zip(("shoulder", "elbow"), model.actuator_biasprm, strict=True)
    ]
    spec = {"name": "arm", "description": "own/xml/scene.xml", "rate": 100, "joints": joints}
    (tmp_path / "arm.yaml").write_text(yaml.safe_dump(spec | {"command": {"kind": "position"}}))
    return load_robot(tmp_path / "arm.yaml")


def identified(robot, folder, deviations=None, **terms):
    described = Parameters.described(robot)
    found = replace(described, **{name: np.array(value) for name, value in terms.items()})
    nothing = described.with_vector(0 * described.vector())
    spread = replace(nothing, **{k: np.array(v) for k, v in (deviations or {}).items()})
    save_parameters(found, robot, folder / FILE_NAME, deviations=spread)
    return folder


def trained(robot, folder, values, timing):
    blank = Model.untrained(robot)
    model = replace(blank, id="m", values=values, covariance=1e-4 * blank.covariance, timing=timing)
    save_model(model, robot, folder)
    return folder


def compiled(result):
    return mujoco.MjModel.from_xml_path(f"{result['out']}/{result['mjcf']}")


def torque(model, position, velocity, acceleration):
    """Of the links, rotors and viscous friction."""
    data = mujoco.MjData(model)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
    data.qpos[:], data.qvel[:], data.qacc[:] = position, velocity, acceleration
    mujoco.mj_inverse(model, data)
    return data.qfrc_inverse


def test_a_robot_that_is_as_described_comes_back_byte_for_byte(arm, tmp_path):
    export(identified(arm, tmp_path / "found"), arm, "mjlab", tmp_path / "out")
    for name in ("xml/scene.xml", "xml/parts/links.xml", "meshes/shell.stl"):
        assert (tmp_path / "out/robot" / name).read_bytes() == (
            tmp_path / "own" / name
        ).read_bytes()


def test_a_joints_own_torque_limit_follows_the_motors_gain(arm, tmp_path):
    links = tmp_path / "own/xml/parts/links.xml"
    links.write_text(LINKS.replace("name='elbow'", "name='elbow' actuatorfrcrange='-8 8'"))
    arm = load_robot(arm.path)
    found = identified(arm, tmp_path / "found", gain=[1.0, 0.75])
    model = compiled(export(found, arm, "mjlab", tmp_path / "out"))
    np.testing.assert_allclose(model.jnt_actfrcrange, [[0, 0], [-6, 6]])


def test_the_users_mjcf_gets_the_identified_values_and_keeps_the_rest(arm, tmp_path):
    bodies = arm.dynamics.body_parameters * [[1.2], [1.0]]
    bodies[1] += inertias.moved(
        np.r_[0.4, np.zeros(9)], trimesh.transformations.translation_matrix([0.25, 0.02, 0])
    )
    terms = {"coulomb": [0.3, 0.25], "viscous": [0.2, 0.5], "rotor_inertia": [0.03, 0.01]}
    terms |= {"stiffness": [45.0, 25.0], "damping": [2.0, 1.5], "bodies": bodies}
    result = export(identified(arm, tmp_path / "found", **terms), arm, "playground", tmp_path / "a")
    shutil.rmtree(tmp_path / "own")
    model = compiled(result | {"out": shutil.move(tmp_path / "a", tmp_path / "moved")})
    np.testing.assert_allclose(model.dof_frictionloss, terms["coulomb"])
    np.testing.assert_allclose(model.actuator_gainprm[:, 0], terms["stiffness"])
    np.testing.assert_allclose(-model.actuator_biasprm[:, 1:3].T, [[45, 25], [2, 1.5]])
    dynamics = arm.dynamics.copy()
    dynamics.set_bodies(bodies)
    dynamics.rotor_inertia, dynamics.damping = np.array([0.03, 0.01]), np.array([0.2, 0.5])
    motion = np.random.default_rng(0).normal(size=(3, 2))
    np.testing.assert_allclose(torque(model, *motion), dynamics.inverse(*motion), 1e-5)

    scene = (tmp_path / "moved/robot/xml/scene.xml").read_text()
    assert scene.split("<actuator>")[0] == SCENE.split("<actuator>")[0]
    links = (tmp_path / "moved/robot/xml/parts/links.xml").read_bytes().decode()
    assert links.count("\r\n") == LINKS.count("\r\n") + 1 == links.count("\n")
    assert (
        """<joint name='elbow' axis="0 1 0" pos="-0.05 0 0"   frictionloss='0.25' damping"""
        in links
    )
    assert '<body name="tool" pos="0.2 0 0"><geom size="0.01"/></body>' in links


def test_ranges_follow_the_uncertainty_down_to_a_least_width(arm, tmp_path):
    spread = {"coulomb": [0.1, 1e-6], "delay": [0.004]}
    found = identified(arm, tmp_path / "found", spread, coulomb=[0.4, 0.4], delay=[0.02])
    result = export(found, arm, "mjlab", tmp_path / "out")
    vague, sure = (joint["friction"]["range"] for joint in result["joints"].values())
    assert vague == pytest.approx([0.204, 0.596], abs=1e-3)
    assert sure == pytest.approx([0.34, 0.46])
    assert result["delay"]["range"] == pytest.approx([0.0122, 0.0278], abs=1e-4)


def test_an_arms_trained_model_and_its_urdf_give_the_torque_that_the_model_does(iiwa, tmp_path):
    physics = PhysicsLayer(iiwa)
    values = np.zeros(len(physics.names))
    values[physics.payload] = [2.0, 0, 0.02, 0.2, 0.03, 0, 0.03, 0, -0.002, 0.005]
    values[physics.weakness], values[physics.viscous_friction] = 0.2, 0.3
    values[physics.rotor_inertia] = 0.05
    result = export(
        trained(iiwa, tmp_path / "m", values, Timing(2)), iiwa, "isaaclab", tmp_path / "out"
    )
    model, (q, v, a) = compiled(result), np.random.default_rng(1).normal(size=(3, 7))
    asked = physics.effort(physics.features(Motion(State(q, v), a), np.zeros(7)), values)
    np.testing.assert_allclose(
        torque(model, q, v, a) / model.actuator_gear[:, 0], asked, 1e-3, 1e-3
    )
    assert result["delay"]["value"] == pytest.approx(2 * iiwa.period)
    file = tmp_path / "out" / result["urdf"]
    urdf = ElementTree.parse(file)
    masses = [float(mass.get("value")) for mass in urdf.iter("mass")]
    assert sum(masses) == pytest.approx(model.body_mass.sum(), abs=1e-3)
    meshes = [(file.parent / mesh.get("filename")).resolve() for mesh in urdf.iter("mesh")]
    assert meshes
    assert all(mesh.is_file() and mesh.is_relative_to(tmp_path.resolve()) for mesh in meshes)


@pytest.mark.parametrize("name", ["hopper", "half_cheetah", "humanoid"])
def test_a_walkers_mjcf_is_the_simulator_that_its_model_stands_for(name, tmp_path):
    """Their compilers take inertia from the shapes, and one scales it to a total mass."""
    robot = load_robot(name)
    given = {"log_motor_gain": -0.2, "payload_kg": 2.0, "payload_z": 0.1, "dry_friction": 0.01}
    values = np.array([given.get(each, 0.0) for each in BodyParameters(robot).names])
    model = compiled(
        export(trained(robot, tmp_path / "m", values, Timing()), robot, "mjlab", tmp_path / "out")
    )
    ours = copy.copy(robot.scene.model)
    write_parameters(ours, robot, BodyParameters(robot).engine_parameters(values))
    described = mujoco.MjModel.from_xml_path(str(robot.description.path))
    for field in ("body_mass", "body_ipos", "dof_frictionloss", "dof_damping"):
        np.testing.assert_allclose(getattr(model, field), getattr(ours, field), atol=1e-6)
    np.testing.assert_allclose(np.sort(model.body_inertia), np.sort(ours.body_inertia), atol=1e-5)
    np.testing.assert_allclose(model.actuator_gear, np.exp(-0.2) * described.actuator_gear)


def test_a_walker_from_identify_keeps_its_gains_apart_from_its_motors_strength(stool, tmp_path):
    trunk = Parameters.described(stool).trunk + np.r_[1.5, np.zeros(9)]
    found = identified(stool, tmp_path / "found", trunk=trunk, gain=[0.8] * 4)
    result = export(found, stool, "isaaclab", tmp_path / "out")
    assert compiled(result).body("seat").mass[0] == pytest.approx(5.5)
    joint = result["joints"]["a"]
    assert (joint["stiffness"]["value"], joint["motor_gain"]["value"]) == (40, 0.8)
    links = ElementTree.parse(tmp_path / "out" / result["urdf"]).findall("link")
    assert {link.get("name") for link in links} == {"seat", *(f"{each}_leg" for each in "abcd")}


def test_an_mjcf_that_is_built_by_attaching_gets_a_new_one_with_its_base_at_the_root(tmp_path):
    (tmp_path / "walker.xml").write_text(
        '<mujoco><worldbody><body name="seat" pos="0 0 2"><freejoint/><geom size="0.1" mass="3"/>'
        '<replicate count="2" offset="0.3 0 0"><body name="leg"><joint name="hip" axis="0 1 0"/>'
        '<geom size="0.03" pos="0 0 -0.25" mass="0.3"/></body></replicate>'
        "</body></worldbody></mujoco>"
    )
    joints = [{"name": name, "max_velocity": 9, "max_effort": 9} for name in ("hip0", "hip1")]
    spec = {"name": "w", "description": "walker.xml", "floating_base": True, "rate": 50}
    spec |= {"joints": joints, "command": {"kind": "effort", "adds_gravity": False}}
    (tmp_path / "walker.yaml").write_text(yaml.safe_dump(spec))
    robot = load_robot(tmp_path / "walker.yaml")
    found = identified(robot, tmp_path / "found", coulomb=[0.2, 0.3])
    result = export(found, robot, "mjlab", tmp_path / "out")
    model = compiled(result)
    assert "no element named hip0" in result["warnings"][0]
    assert (model.body(1).name, model.nq) == ("seat", 9)
    assert model.key("home").qpos[2] == pytest.approx(0.28)
    np.testing.assert_allclose(model.dof_frictionloss[6:], [0.2, 0.3])


@pytest.mark.parametrize("trainer", TRAINERS)
def test_the_command_writes_a_module_whose_keys_are_in_the_values(arm, trainer, tmp_path, capsys):
    found, out = identified(arm, tmp_path / "found", backlash=[0.01, 0.0]), tmp_path / "out"
    words = ["export", str(found), "--robot", str(arm.path), "--to", trainer, "--out", str(out)]
    build_app()([*words, "--json"], standalone_mode=False)
    result = json.loads(capsys.readouterr().out)
    assert result["left_out"] == ["backlash"]
    values = json.loads((out / result["values"]).read_text())
    holders = {
        "VALUES": values,
        "joint": values["joints"]["elbow"],
        "body": values["bodies"]["fore"],
    }
    read = [
        (node.value.id, node.slice.value)
        for node in ast.walk(ast.parse((out / result["module"]).read_text()))
        if isinstance(node, ast.Subscript)
        and getattr(node.value, "id", None) in holders
        and isinstance(node.slice, ast.Constant)
    ]
    assert len(read) > 10
    assert [key for holder, key in read if key not in holders[holder]] == []


def test_bad_requests_are_refused_and_nothing_is_written(arm, iiwa, tmp_path):
    found, out = identified(arm, tmp_path / "found"), tmp_path / "out"
    with pytest.raises(InputError, match="Accepted: mjlab, isaaclab, playground"):
        export(found, arm, "gym", out)
    with pytest.raises(InputError, match="holds neither"):
        export(tmp_path / "own", arm, "mjlab", out)
    with pytest.raises(InputError, match="made for shoulder, elbow"):
        export(found, iiwa, "mjlab", out)
    with pytest.raises(InputError, match="already exists"):
        export(found, arm, "mjlab", tmp_path / "own")
    assert not out.exists()
