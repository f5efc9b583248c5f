"""An arm's scene in each engine, against statics that can be worked out by hand."""

from contextlib import closing
from importlib.util import find_spec

import numpy as np
import pytest

from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.sim.engine import BodyChanges, Drive, ObjectChange, make_engine

G = 9.81
PEG = {"cylinder": [0.01, 0.06], "position": [0, 0, 0.03]}
TOOL = {"link": "z_link", "position": [0, 0, -0.1], "parts": [PEG], "mass": 0.2, "friction": 0.8}
TIP = 0.1  # m, the tool's height at home
TABLE = {"name": "table", "box": [0.6, 0.6, 0.1], "position": [0.5, 0, 0.05], "touch": True}


@pytest.fixture(params=["pybullet", "mujoco", "gazebo"])
def start(request, write_gantry):
    if request.param == "gazebo" and find_spec("sdformat14") is None:
        pytest.skip("Gazebo is not installed: ./run setup gazebo")
    engines = []

    def start(*objects, kind="effort"):
        robot = write_gantry({"tool": TOOL, "objects": list(objects)}, kind)
        engines.append(make_engine(request.param, robot))
        return engines[-1]

    yield start
    for engine in engines:
        engine.close()


def press(engine, force, ticks=30, velocity=(None, None, None)):
    """Exert a force, or along an axis with a velocity, keep to that. Returns the wrenches."""
    wrenches = []

    def law(state):
        moving = np.nan_to_num(300 * (np.array(velocity, dtype=float) - state.velocity))
        return np.add(force, moving) + engine.robot.dynamics.gravity(state.position)

    for _ in range(ticks):
        engine.step(law)
        wrenches.append(engine.tool_wrench())
    return np.array(wrenches)


def test_a_table_bears_the_tool_and_friction_holds_it(start):
    engine = start(TABLE | {"friction": 0.4})
    wrench = press(engine, [5, -3, -20])[-1]
    assert wrench[:3] == pytest.approx([-5, 3, 20], abs=0.1)
    assert np.abs(wrench[3:]).max() < 20.5 * 0.01  # it stands somewhere on its own end
    assert engine.peak_tool_force() == pytest.approx(np.linalg.norm([5, 3, 20]), rel=0.03)
    assert np.abs(engine.read_state().position).max() < 1.5e-4


@pytest.mark.parametrize(
    ("table", "scale", "friction"), [(0.3, 1, 0.3), (2, 1, 0.8), (2, 1.2, 0.96)]
)
def test_the_lesser_friction_counts(start, table, scale, friction):
    engine = start(TABLE | {"friction": table})
    engine.set_parameters(BodyChanges(objects=(ObjectChange("table", friction=scale),)))
    force = press(engine, [0, 0, -10], 50, (0.1, 0, None))[20:, :3].mean(axis=0)
    assert force == pytest.approx([-10 * friction, 0, 10], abs=0.3)


def test_a_block_slides_with_its_own_friction_and_mass(start):
    block = {"name": "block", "box": [0.1, 0.1, 0.04], "position": [0.561, 0, 0.11], "mass": 1.0}
    engine = start(TABLE | {"position": [0.5, 0, 0.04]}, block | {"friction": 0.2})
    engine.set_parameters(BodyChanges(objects=(ObjectChange("block", mass=1.5),)))
    force = press(engine, [0, 0, 0], 80, (0.05, 0, 0))[30:, 0].mean()
    assert force == pytest.approx(-0.2 * 1.5 * G, rel=0.08)
    travel = engine.read_state().position[0]
    assert engine.read_objects()[1, :3] == pytest.approx([0.56 + travel, 0, 0.11], abs=1e-3)
    engine.place_objects(engine.robot.object_poses)
    assert engine.read_objects() == pytest.approx(engine.robot.object_poses)


@pytest.mark.parametrize(("off", "enters"), [(0.0002, True), (0.0005, False)])
def test_a_peg_enters_its_hole_only_within_the_clearance(start, off, enters):
    turns = np.arange(12) * np.pi / 6
    walls = [
        {"box": [0.02, 0.02, 0.04], "rpy": [0, 0, float(turn)]}
        | {"position": [0.02025 * float(np.cos(turn)), 0.02025 * float(np.sin(turn)), 0]}
        for turn in turns
    ]
    hole = {"name": "hole", "parts": walls, "position": [0.5 + off, 0, 0.078], "touch": True}
    engine = start(hole, TABLE | {"position": [0.5, 0, 0.008]})
    press(engine, [0, 0, 0], 60, (0, 0, -0.04))
    depth = -engine.read_state().position[2] - 0.002
    assert depth > 0.02 if enters else abs(depth) < 1.5e-4


def test_a_soft_object_gives_way_by_its_hardness(start):
    engine = start({"name": "ball", "sphere": 0.05, "position": [0.5, 0, 0.05], "touch": True})
    soft = BodyChanges(objects=(ObjectChange("ball", hardness=5000.0),))
    if "Gazebo" in type(engine).__name__:
        with pytest.raises(InputError, match="hardness: Gazebo's contacts are rigid"):
            engine.set_parameters(soft)
        return
    engine.set_parameters(soft)
    press(engine, [0, 0, -10], 60)
    assert engine.read_state().position[2] == pytest.approx(-10 / 5000, rel=0.1)


def test_a_stiff_servo_presses_with_its_stiffness(start):
    engine = start(TABLE, kind="position")
    for _ in range(10):
        engine.drive(Drive(np.array([0, 0, -0.001])))
    assert engine.tool_wrench()[2] == pytest.approx(2e4 * 0.001 + 1.2 * G, rel=0.06)


def test_an_uneven_object_rests_where_it_is_put_and_a_ball_falls_to_the_plane(start):
    parts = [{"box": [0.1, 0.03, 0.02]}, {"box": [0.03, 0.1, 0.02], "position": [0.04, 0.04, 0]}]
    ell = {
        "name": "ell",
        "parts": parts,
        "position": [0.3, 0.1, 0.11],
        "rpy": [0, 0, 1],
        "mass": 0.1,
    }
    ball = {"name": "ball", "sphere": 0.02, "position": [0, 0.6, 0.05], "mass": 0.05}
    engine = start(TABLE, ell, ball)
    press(engine, [0, 0, 0], 50)
    assert engine.read_objects()[1] == pytest.approx(engine.robot.object_poses[1], abs=2e-4)
    assert engine.read_objects()[2, :3] == pytest.approx([0, 0.6, 0.02], abs=5e-4)


@pytest.mark.parametrize("name", ["pybullet", "mujoco"])
def test_an_arm_sunk_into_its_table_moves_as_without_it(iiwa, name, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "objects: [{name: table, box: [1, 1, 0.4], position: [0, 0, 0]}]"
    )
    robot, ends = iiwa.in_scene(tmp_path / "s.yaml"), []
    for each in (robot, robot.without_objects()):
        with closing(make_engine(name, each)) as engine:
            engine.set_state(State(robot.home, np.full(7, 0.3)))
            for _ in range(10):
                engine.step(robot.dynamics.gravity(robot.home))
            ends.append(engine.read_state().position)
    assert ends[0] == pytest.approx(ends[1], abs=1e-6)
