import faulthandler
import gc
import os
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from nextstate.core import extras
from nextstate.robot.robot import load_robot

# Workers take files in order, and a long one that starts last would leave the other worker idle.
_SLOW_FOLDERS = ("demo", "hardware", "graph", "learning", "setup", "sysid")


def pytest_collection_modifyitems(items):
    ranks = {folder: rank for rank, folder in enumerate(_SLOW_FOLDERS)}
    items.sort(key=lambda item: ranks.get(item.path.parent.name, len(ranks)))


_STDERR = pytest.StashKey[int]()


def pytest_configure(config):
    config.stash[_STDERR] = os.dup(2)  # as it is before a test's output is captured
    gc.set_threshold(50_000)  # each full collection walks through every library that was imported


def pytest_collection_finish():
    gc.freeze()


def _end_the_worker_if_it_hangs(item):
    """pytest-timeout's signal does not reach a deadlock in native code, and fires only once."""
    seconds = float(item.config.getini("timeout")) + 60
    faulthandler.dump_traceback_later(seconds, exit=True, file=item.config.stash[_STDERR])


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    _end_the_worker_if_it_hangs(item)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item):
    _end_the_worker_if_it_hangs(item)


def pytest_runtest_logfinish():
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture(scope="session")
def iiwa():
    return load_robot("iiwa")


@pytest.fixture
def without_network(monkeypatch):
    """Models are trained as where torch is not installed, which saves seconds on each."""
    monkeypatch.setattr(
        extras, "find_spec", lambda name: None if name == "torch" else find_spec(name)
    )


@pytest.fixture(scope="session")
def shared_data():
    """Other people's logs and descriptions, which the project does not carry."""
    folder = Path(os.environ.get("NEXTSTATE_DATA", "/nonexistent"))
    if not folder.is_dir():
        pytest.skip("set NEXTSTATE_DATA to the folder of third-party logs and descriptions")
    return folder


_SLIDE = """<link name="{0}"><inertial><mass value="1"/>
  <inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
  <collision><origin xyz="0 0 0.3"/><geometry><sphere radius="0.02"/></geometry></collision></link>
  <joint name="{0}" type="prismatic"><parent link="{1}"/><child link="{0}"/><axis xyz="{2}"/>
  <origin xyz="{3}"/><limit lower="-0.3" upper="0.3" effort="200" velocity="2"/></joint>"""


@pytest.fixture(scope="session")
def write_gantry(tmp_path_factory):
    """Makes robots in a scene that slide along x, y and z, with the last link at (0.5, 0, 0.2)."""

    def write(scene, kind="effort", **changes):
        folder = tmp_path_factory.mktemp("gantry")
        slides = [("x", "base", "1 0 0", "0.5 0 0.4"), ("y", "x", "0 1 0", "0 0 -0.1")]
        slides.append(("z", "y", "0 0 1", "0 0 -0.1"))
        links = "".join(_SLIDE.format(*each) for each in slides)
        (folder / "g.urdf").write_text(f'<robot name="g"><link name="base"/>{links}</robot>')
        (folder / "scene.yaml").write_text(yaml.safe_dump(scene))
        joint = {"lower": -0.3, "upper": 0.3, "max_velocity": 2, "max_effort": 200}
        joint |= {} if kind == "effort" else {"stiffness": 2e4, "damping": 1e4}
        spec = {
            "name": "gantry",
            "description": "g.urdf",
            "rate": 100,
            "command": {"kind": kind, "adds_gravity": False},
            "joints": [{"name": name, **joint} for name in "xyz"],
            "scene": "scene.yaml",
        }
        (folder / "gantry.yaml").write_text(yaml.safe_dump(spec | changes))
        return load_robot(folder / "gantry.yaml")

    return write


_LEG = """<body name="{name}_leg" pos="{x} {y} 0"><joint name="{name}" axis="0 1 0"/>
  <geom type="sphere" size="0.03" pos="0 0 -0.25" mass="0.3"/></body>"""
_LEAN = """def make():
    return lambda seen: [0.2 * seen[0], 0.2 * seen[1], 0.2 * seen[2], 0.02 * seen[3]]
"""


@pytest.fixture(scope="session")
def write_stool(tmp_path_factory):
    """Makes floating robots with four straight legs. Three lean by the velocity command."""

    def write(kind="position", joint=(), **changes):
        folder = tmp_path_factory.mktemp("stool")
        places = {"a": (0.3, 0.2), "b": (0.3, -0.2), "c": (-0.3, 0.2), "d": (-0.3, -0.2)}
        legs = "".join(_LEG.format(name=name, x=x, y=y) for name, (x, y) in places.items())
        (folder / "stool.xml").write_text(
            '<mujoco><worldbody><body name="seat"><freejoint/>'
            f'<geom type="box" size="0.3 0.2 0.03" mass="4"/>{legs}</body></worldbody></mujoco>'
        )
        (folder / "lean.py").write_text(_LEAN)
        limits = {"lower": -1, "upper": 1, "max_velocity": 20, "max_effort": 20}
        servo = {} if kind == "effort" else {"stiffness": 40, "damping": 1}
        terms = [{"term": "velocity_commands"}, {"term": "base_lin_vel"}]
        spec = {
            "name": "stool",
            "description": "stool.xml",
            "floating_base": True,
            "rate": 50,
            "command": {"kind": kind, "adds_gravity": False},
            "joints": [{"name": name, **limits, **servo, **dict(joint)} for name in places],
            "policy": {"kind": "python", "entry_point": "lean.py:make", "observations": terms},
        }
        (folder / "stool.yaml").write_text(yaml.safe_dump(spec | changes))
        return load_robot(folder / "stool.yaml")

    return write


@pytest.fixture(scope="session")
def stool(write_stool):
    return write_stool()


_DOG_LEG = """<body name="{leg}_hip" pos="{x} {y} {z}"><joint name="{leg}_hip_joint" axis="1 0 0"/>
  <geom size="0.04" mass="0.6"/><body name="{leg}_thigh"><joint name="{leg}_thigh_joint"/>
  <geom type="capsule" size="0.02" fromto="0 0 0 0 0 -0.2" mass="0.8"/>
  <body name="{leg}_calf" pos="0 0 -0.2"><joint name="{leg}_calf_joint" range="-2.7 -0.5"/>
  <geom size="0.02" pos="0 0 -0.2" mass="0.2" contype="1"/></body></body></body>"""
_DOG = """<mujoco><compiler angle="radian"/>
  <default><joint axis="0 1 0"/><geom contype="0" conaffinity="0"/></default>
  <worldbody><body name="trunk"><freejoint/>{site}
  <geom type="box" size="0.2 0.1 0.05" pos="0 0 {z}" mass="6"/>{legs}</body></worldbody></mujoco>"""
_DOG_POLICIES = """def sway():
    return lambda seen: [0.0, 0.1 * seen[0], 0.0] * 4
def squat():
    return lambda seen: [-0.4, 0.2, 0.0] * 4
"""


@pytest.fixture(scope="session")
def write_dog(tmp_path_factory):
    """Makes quadrupeds with a Go2's joint names, of which only the feet collide.

    The policy stands, and leans by the forward command. A second, ``squat``, has other gains and
    the reverse joint order. ``z`` is the trunk's height above the root frame.
    """

    def write(site="", z=0.0, **changes):
        folder = tmp_path_factory.mktemp("dog")
        places = {"FR": (0.2, -0.15), "FL": (0.2, 0.15), "RR": (-0.2, -0.15), "RL": (-0.2, 0.15)}
        legs = "".join(_DOG_LEG.format(leg=leg, x=x, y=y, z=z) for leg, (x, y) in places.items())
        (folder / "dog.xml").write_text(_DOG.format(site=site, z=z, legs=legs))
        (folder / "policies.py").write_text(_DOG_POLICIES)
        kinds = {"hip": (-0.8, 0.0, 0.8), "thigh": (-1.0, 0.8, 3.0), "calf": (-2.7, -1.6, -0.5)}
        motor = {"max_velocity": 30, "max_effort": 25, "rotor_inertia": 0.01, "damping": 1.0}
        joints = [
            {"name": f"{leg}_{kind}_joint", "lower": low, "home": home, "upper": high, **motor}
            for leg in places
            for kind, (low, home, high) in kinds.items()
        ]

        def spec(function, stiffness, order):
            terms = [{"term": "velocity_commands"}]
            return {
                "name": "dog",
                "description": "dog.xml",
                "floating_base": True,
                "rate": 50,
                "command": {"kind": "position", "interface": "impedance", "topic": "joint_command"},
                "joints": [joint | {"stiffness": stiffness} for joint in joints[::order]],
                "policy": {"kind": "python", "entry_point": f"policies.py:{function}"}
                | {"observations": terms},
            }

        (folder / "squat.yaml").write_text(yaml.safe_dump(spec("squat", 45, -1)))
        own = spec("sway", 30, 1) | {"policies": {"squat": "squat.yaml"}}
        (folder / "dog.yaml").write_text(yaml.safe_dump(own | changes))
        return load_robot(folder / "dog.yaml")

    return write


@pytest.fixture(scope="session")
def dog(write_dog):
    return write_dog()
