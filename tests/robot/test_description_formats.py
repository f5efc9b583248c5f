"""Xacro and MJCF."""

import mujoco
import numpy as np
import pinocchio
import pytest

from nextstate.core.errors import InputError
from nextstate.robot.description import xacro_reader
from nextstate.robot.description.description import load_description
from nextstate.robot.description.mjcf import JointHints
from nextstate.robot.dynamics import Dynamics

XACRO = """<robot name="bot" xmlns:xacro="http://ros.org/wiki/xacro">
  <xacro:arg name="prefix" default="my_"/>
  <xacro:include filename="$(find parts)/limb.xacro"/>
  <xacro:include filename="site_overrides.xacro" optional="true"/>
  <link name="base">
    <visual><geometry><mesh filename="file://$(find looks)/base.stl"/></geometry></visual>
  </link>
  <xacro:limb name="$(arg prefix)limb"/>
</robot>"""
LIMB = """<robot><xacro:macro name="limb" params="name">
  <link name="${name}_link"/>
  <joint name="${name}" type="revolute"><parent link="base"/><child link="${name}_link"/>
    <limit lower="${-pi/2}" upper="${pi/2}" effort="1" velocity="1"/></joint>
</xacro:macro></robot>"""


@pytest.fixture
def expand(tmp_path):
    (tmp_path / "vendor").mkdir()
    (tmp_path / "vendor" / "limb.xacro").write_text(LIMB, "utf-16")

    def expand_text(text=XACRO, package="parts", **args):
        (tmp_path / "bot.urdf").write_text(text)
        return load_description(tmp_path / "bot.urdf", args, {package: tmp_path / "vendor"})

    return expand_text


def test_xacro_is_expanded_whatever_the_file_is_called(expand):
    assert expand().joints == ("my_limb",)
    description = expand(prefix="left_")
    assert description.joints == ("left_limb",)
    assert pinocchio.buildModelFromXML(description.urdf).upperPositionLimit == [np.pi / 2]
    assert '"package://looks/base.stl"' in description.urdf  # a package needed only for meshes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"package": "other"}, "'parts' was not found.*--package parts=DIR"),
        ({"prefx": "a"}, "no xacro argument 'prefx'. Accepted: prefix"),
        ({"text": XACRO.replace("$(arg prefix)", "$(arg side)")}, "Undefined.*side.*name:=value"),
        ({"text": XACRO.replace("$(arg prefix)", "${1/0}")}, "division by zero"),
        ({"text": XACRO.replace("site_overrides.xacro", "bot.urdf")}, "uses itself"),
    ],
)
def test_xacro_faults_are_explained(expand, change, message):
    with pytest.raises(InputError, match=rf"bot\.urdf.*{message}"):
        expand(**change)
    assert expand().joints == ("my_limb",)  # the library's global state survived


def test_runaway_expansion_is_refused(expand, monkeypatch):
    monkeypatch.setattr(xacro_reader, "MAX_STEPS", 500)
    doubling = "".join(
        f'<xacro:macro name="m{i}"><xacro:m{i + 1}/><xacro:m{i + 1}/></xacro:macro>'
        for i in range(40)
    )
    with pytest.raises(InputError, match="expands too far"):
        expand(f'<robot>{doubling}<xacro:macro name="m40"><a/></xacro:macro><xacro:m0/></robot>')


def random_mjcf(rng):
    """A chain with offset joints, several joints to a body, welded bodies and reference angles."""

    def vector(size=3):
        return " ".join(map(str, rng.uniform(-0.5, 0.5, size)))

    def joint():
        return (
            f'<joint name="j{rng.integers(1 << 40)}" type="{rng.choice(["hinge", "slide"])}" '
            f'pos="{vector()}" axis="{vector()}" ref="{vector(1)}" damping="0.3" armature="0.02"/>'
        )

    body = ""
    for count in [*rng.integers(0, 3, 3), 2]:
        turn = rng.choice([f'quat="{vector(4)}"', 'euler="30 90 0"'])
        body = (
            f'<body pos="{vector()}" {turn}>{"".join(joint() for _ in range(count))}'
            f'<geom type="capsule" size="0.03" fromto="{vector(6)}"/>{body}</body>'
        )
    return f"<mujoco><worldbody>{body}</worldbody></mujoco>"


@pytest.mark.parametrize("seed", range(15))
def test_converted_mjcf_has_mujoco_s_dynamics(tmp_path, seed):
    rng = np.random.default_rng(seed)
    (tmp_path / "chain.xml").write_text(random_mjcf(rng))
    description = load_description(tmp_path / "chain.xml")
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "chain.xml"))
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    joints, data = description.joints, mujoco.MjData(model)
    assert joints == tuple(model.joint(index).name for index in range(model.njnt))
    motion = rng.uniform(-1, 1, (3, model.nv))
    data.qpos, data.qvel, data.qacc = motion
    mujoco.mj_inverse(model, data)
    rotors = np.array([description.hints[name].rotor_inertia for name in joints])
    dynamics = Dynamics(description.simulation_urdf(joints), joints, rotors)
    np.testing.assert_allclose(dynamics.inverse(*motion), data.qfrc_inverse, atol=2e-3)


SCENE = """<mujoco model="scene"><include file="parts/walker.xml"/>
  <asset><texture type="2d" name="t" file="absent.png"/><material name="m" texture="t"/></asset>
  <worldbody><geom type="plane" size="1 1 1" material="m"/></worldbody>
  <keyframe><key name="home" qpos="0 0 1 1 0 0 0 0.4 0.8"/></keyframe>
</mujoco>"""
WALKER = """<mujoco><asset><mesh file="absent.stl"/></asset>
  <default><default class="skin"><geom type="mesh" mesh="absent"/></default></default>
  <worldbody><body name="trunk"><freejoint/><geom size="0.1"/>
    <body name="a"><joint name="driven" range="-90 90" armature="0.01"/><geom class="skin"/>
      <body name="b"><joint name="follower"/><geom size="0.05"/></body></body></body></worldbody>
  <equality><joint joint1="follower" joint2="driven" polycoef="0 2 0 0 0"/></equality>
  <actuator><position joint="driven" kp="30" kv="2" forcerange="-7 7"/></actuator>
</mujoco>"""


@pytest.fixture
def scene(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "scene.xml").write_text(SCENE)

    def load(walker=WALKER):
        (tmp_path / "parts" / "walker.xml").write_text(walker)
        return load_description(tmp_path / "scene.xml")

    return load


def test_mjcf_loads_without_its_assets_and_keeps_what_urdf_cannot(scene):
    description = scene()
    assert description.joints == ("driven",)
    assert description.floating_base
    assert description.hints["driven"] == JointHints(0.01, stiffness=30, damping=2, home=0.4)
    model = pinocchio.buildModelFromXML(description.urdf)
    driven = model.joints[model.getJointId("driven")]
    assert model.effortLimit[driven.idx_v] == 7
    assert model.upperPositionLimit[driven.idx_q] == pytest.approx(np.pi / 2)
    assert any("missing mesh" in line for line in description.assumptions)


@pytest.mark.parametrize(
    ("walker", "message"),
    [
        (WALKER.replace("armature", "armatur"), "not valid MJCF.*armatur"),
        ('<mujoco><include file="scene.xml"/></mujoco>', "each once"),
        ('<mujoco><include file="absent.xml"/></mujoco>', "absent.xml, which is not a file"),
    ],
)
def test_mjcf_faults_are_explained(scene, walker, message):
    with pytest.raises(InputError, match=rf"scene\.xml.*{message}"):
        scene(walker)


def test_one_arm_published_in_both_formats_has_one_gravity_torque(shared_data):
    pair = [
        load_description(shared_data / "robots" / "so101" / f"so101_new_calib.{suffix}")
        for suffix in ("urdf", "xml")
    ]
    joints, pose = pair[0].joints, np.linspace(-0.5, 0.5, 6)
    first, second = (Dynamics(d.simulation_urdf(joints), joints, np.zeros(6)) for d in pair)
    np.testing.assert_allclose(first.gravity(pose), second.gravity(pose), atol=1e-3)
