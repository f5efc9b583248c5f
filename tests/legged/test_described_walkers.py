"""Walkers whose descriptions are not as the shipped ones: a URDF, and a base that is set high."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
import yaml

from nextstate.control.model import Model
from nextstate.control.model_files import save_model
from nextstate.core.ticks import DIRECT, EpisodePlan, Outcome
from nextstate.robot.robot import load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.terrain import Slope
from nextstate.sysid.export.folder import export

_MASS = """<inertial><origin xyz="0 0 {z}"/><mass value="{mass}"/>
  <inertia ixx="{i}" iyy="{i}" izz="{i}" ixy="0" ixz="0" iyz="0"/></inertial>"""
_LEG = """<link name="{name}_foot">{mass}</link><joint name="{name}" type="revolute">
  <parent link="seat"/><child link="{name}_foot"/><origin xyz="{x} {y} 0"/><axis xyz="0 1 0"/>
  <limit lower="-1" upper="1" effort="20" velocity="20"/></joint>"""


@pytest.fixture(scope="module")
def shapeless(write_stool):
    """The stool as a URDF with no collision shapes, as when its meshes are missing."""
    path = write_stool().path
    places = {"a": (0.3, 0.2), "b": (0.3, -0.2), "c": (-0.3, 0.2), "d": (-0.3, -0.2)}
    foot, seat = _MASS.format(z=-0.25, mass=0.3, i=1e-4), _MASS.format(z=0, mass=4, i=0.1)
    legs = "".join(_LEG.format(name=name, x=x, y=y, mass=foot) for name, (x, y) in places.items())
    urdf = f'<robot name="stool"><link name="seat">{seat}</link>{legs}</robot>'
    path.with_name("stool.urdf").write_text(urdf)
    path.write_text(
        yaml.safe_dump(yaml.safe_load(path.read_text()) | {"description": "stool.urdf"})
    )
    return load_robot(path)


def test_a_urdf_stands_on_uneven_ground(shapeless):
    rig = InProcessRig(shapeless, Gap(effects=[Slope(angle=0.1)]))
    plan = EpisodePlan(duration=0.5, layers=DIRECT, velocity=(0, 0, 0))
    assert rig.run_episode(plan).outcome is Outcome.COMPLETED


def test_its_export_keeps_the_feet_that_it_was_given(shapeless, tmp_path):
    save_model(replace(Model.untrained(shapeless), id="plain"), shapeless, tmp_path / "model")
    export(tmp_path / "model", shapeless, "mjlab", tmp_path / "out")
    model = mujoco.MjModel.from_xml_path(str(next((tmp_path / "out").rglob("robot.xml"))))
    assert np.count_nonzero(model.geom_contype) == 4


@pytest.mark.parametrize("name", ["humanoid", "hopper"])
def test_a_walker_is_drawn_with_its_feet_on_the_floor(name):
    figure = pytest.importorskip("nextstate.report.figure", reason="the extra view is missing")
    robot = load_robot(name)
    lowest = figure.Figure(robot).corners(robot.home, robot.at_rest().base.row())[:, 2].min()
    assert abs(lowest) < 0.1
