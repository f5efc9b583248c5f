"""Small robots whose motion can be worked out by hand."""

import importlib.util

import pytest
import yaml

from nextstate.robot.robot import load_robot

# A heavy table. A level arm turns on it, and a weight slides up and down.
TABLE = """<mujoco><worldbody>
<body name="table" pos="0 0 0.1"><geom type="box" size="1 1 0.1" mass="98" friction="0.5"/>
  <body name="arm" pos="0 0 0.2"><joint name="turn" axis="0 0 1"/>
    <inertial pos="0 0 0" mass="1" diaginertia="0.008 0.008 0.008"/></body>
  <body name="weight" pos="0 0 0.4"><joint name="lift" type="slide" axis="0 0 1"/>
    <inertial pos="0 0 0" mass="1" diaginertia="0.01 0.01 0.01"/></body>
</body></worldbody></mujoco>"""
ARM_INERTIA = 0.01  # kg m^2, rotor included

# What the shipped robots lack: a ref, a slide, a welded body, round shapes and a very light link.
ODDITY = """<mujoco><compiler angle="radian"/><worldbody>
<geom type="plane" size="0 0 1" friction="0.7" priority="1"/>
<body name="trunk" pos="0.3 0 1" euler="0 0 1"><freejoint/>
  <geom type="ellipsoid" size="0.2 0.1 0.05" pos="0.05 0.02 0" euler="0.1 0.2 0.3"/>
  <body pos="0 0.1 0.1" euler="0 1.5707963267948966 0.4"><geom type="cylinder" size="0.03 0.1"/>
    <body name="hand" pos="0 0.1 0.2" euler="1 0 0">
      <joint name="turn" pos="0 0.01 0" axis="1 1 0" ref="0.7" range="0.5 1.2" damping="0.1"/>
      <geom size="0.01" pos="0 0 0.01"/></body></body>
  <body name="leg" pos="-0.1 0 -0.1">
    <joint name="lift" type="slide" axis="0 1 1" ref="0.2" stiffness="30" springref="0.1"/>
    <geom type="box" size="0.05 0.04 0.03"/></body>
</body></worldbody></mujoco>"""


def rig(folder, description, floats, kind="effort", turn=None, lift=None):
    """The robot, with changes to the robot file's two joints."""
    limits = {"max_velocity": 50, "max_effort": 50, "stiffness": 20, "damping": 0.5}
    spec = {
        "name": "rig",
        "description": "rig.xml",
        "floating_base": floats,
        "command": {"kind": kind, "adds_gravity": False},
        "joints": [
            {"name": "turn", "rotor_inertia": 0.002, **limits, **(turn or {})},
            {"name": "lift", **limits, **(lift or {})},
        ],
        "policy": {"kind": "onnx", "file": "unused.onnx"} if floats else {},
    }
    (folder / "rig.xml").write_text(description)
    (folder / "rig.yaml").write_text(yaml.safe_dump(spec))
    return load_robot(folder / "rig.yaml")


def skip_unless_installed(engine):
    if engine == "gazebo" and importlib.util.find_spec("sdformat14") is None:
        pytest.skip("Gazebo is not installed: ./run setup gazebo")
