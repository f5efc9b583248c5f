"""Rough ground, slopes and steps: their shape, and that every engine has that shape."""

import math
from contextlib import closing
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from engine_rigs import rig, skip_unless_installed

from nextstate.core.errors import InputError
from nextstate.robot.robot import load_robot
from nextstate.robot.scene.blocks import lay
from nextstate.robot.scene.ground import Ground, Paving
from nextstate.robot.scene.scene import Scene
from nextstate.sim.engine import BodyChanges, Drive, make_engine
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap, load_gap
from nextstate.sim.gaps.target import Target

ENGINES = ["mujoco", "pybullet", "gazebo"]
GROUNDS = {
    "slope": Ground(0.5, slope=-0.2),
    "steps": Ground(0.5, step_height=0.05, step_length=0.4, flight=3),
    "rough": Ground(0.5, roughness=0.04, seed=3),
    "all": Ground(0.5, slope=0.1, step_height=-0.03, roughness=0.03, tile=0.25),
}
# A flat puck, 2 cm high, that meets the floor only through a pair.
PUCK = """<mujoco><option timestep="0.002"/>
<contact><pair geom1="floor" geom2="puck" friction="0.9 0.9" solref="0.005 1"/></contact>
<default><geom contype="0" conaffinity="0"/></default>
<worldbody><geom name="floor" type="plane" size="0 0 1"/>
<body name="puck"><freejoint/><geom name="puck" type="box" size="0.03 0.03 0.01" mass="1"/>
  <body><joint name="turn"/><geom size="0.005" mass="0.01"/></body>
  <body><joint name="lift" type="slide"/><geom size="0.005" mass="0.01"/></body>
</body></worldbody></mujoco>"""


@pytest.fixture(scope="module")
def puck(tmp_path_factory):
    return rig(tmp_path_factory.mktemp("puck"), PUCK, True, "position")


@pytest.fixture(scope="module", params=ENGINES)
def engine(request, puck):
    skip_unless_installed(request.param)
    with closing(make_engine(request.param, puck)) as engine:
        yield engine


def settled(engine, position, velocity=0.0):
    start = engine.robot.at_rest()
    start.base.position[:], start.base.velocity[0] = position, velocity
    engine.set_state(start)
    for _ in range(30):
        engine.drive(Drive(np.zeros(2)))
    return engine.read_state().base.position


def test_a_slope_and_steps_rise_ahead_and_fall_behind():
    slope, stairs = Ground(0.5, slope=0.1), Ground(0.5, step_height=0.1, flight=2)
    heights = [slope.height(x, 7.0) for x in (-100.5, -0.4, 0.4, 1.5)]
    assert heights == pytest.approx(math.tan(0.1) * np.array([-100, 0, 0, 1]))
    heights = [stairs.height(x, -3.0) for x in range(-2, 6)]
    assert heights == pytest.approx([-0.2, -0.1, 0, 0.1, 0.2, 0.1, 0, 0.1])


def test_rough_ground_has_its_height_outside_the_clearing_and_follows_the_seed():
    ground = GROUNDS["rough"]
    middles = [(0.3 * i + 0.15, 0.3 * j) for i in range(3, 40) for j in range(-9, 9)]
    heights = [ground.height(*place) for place in middles]
    assert (min(heights), max(heights)) == pytest.approx((-0.02, 0.02), abs=5e-4)
    assert not any(ground.height(x, y) for x in (-0.5, 0, 0.5) for y in (-0.5, 0, 0.5))
    assert ground.height(0.0, 2.0) not in (0.0, replace(ground, seed=4).height(0.0, 2.0))


@pytest.mark.parametrize("name", GROUNDS)
def test_the_boxes_within_reach_have_the_described_height_wherever_the_robot_goes(puck, name):
    ground, reach, rng = GROUNDS[name], (0.8, 0.8), np.random.default_rng(0)
    scene, paving = Scene(puck, blocks=ground.block_count(reach) + 2), Paving(ground, reach)
    data, misses = mujoco.MjData(scene.model), []
    for base in rng.normal(0, 1, (40, 2)) * np.repeat([1, 300], 20)[:, None]:
        paving.follow(base)
        lay(scene.model, scene.blocks, paving.blocks)
        data.qpos[2] = 1e4
        mujoco.mj_kinematics(scene.model, data)
        for x, y in base + rng.uniform(-0.8, 0.8, (20, 2)):
            above, hit = np.array([x, y, ground.height(x, y) + 1]), np.zeros(1, np.int32)
            down = np.array([0, 0, -1.0])
            misses.append(mujoco.mj_ray(scene.model, data, above, down, None, 1, -1, hit) - 1)
    assert np.quantile(np.abs(misses), 0.9) < 1e-9  # tilted tiles overlap a little
    assert np.abs(misses).max() < 0.1


def test_only_the_boxes_that_were_left_behind_move():
    paving = Paving(GROUNDS["rough"], (0.8, 0.8))
    assert paving.follow(np.array([0.1, 0.1])) == []
    assert len(paving.follow(np.array([0.4, 0.1]))) == 7


@pytest.mark.parametrize("name", GROUNDS)
def test_a_puck_comes_to_rest_on_the_ground_near_and_far(engine, name):
    ground = GROUNDS[name]
    engine.set_parameters(BodyChanges(ground=ground))
    for x, y in [(0.0, 0.0), (1.12, 0.0), (-45.12, 30.0)]:
        x, y, z = settled(engine, [x, y, ground.height(x, y) + 0.02])
        assert z - ground.height(x, y) == pytest.approx(0.01, abs=0.001)


def test_a_step_stops_a_puck_that_the_flat_floor_lets_pass(engine):
    engine.set_parameters(BodyChanges(ground=GROUNDS["steps"]))
    assert 0.4 < settled(engine, [0.42, 0, 0.01], velocity=1.5)[0] < 0.48
    engine.set_parameters(BodyChanges())
    assert settled(engine, [0.42, 0, 0.01], velocity=1.5)[0] > 0.52


def test_ground_friction_acts_on_a_slope(engine):
    ground, start = GROUNDS["slope"], [3.0, 0.0, GROUNDS["slope"].height(3, 0) + 0.014]
    slid = []
    for friction in (1.0, 0.05):
        engine.set_parameters(BodyChanges(ground=ground, ground_friction=friction))
        slid.append(settled(engine, start)[0] - 3.0)
    pull = 9.81 * (math.sin(0.2) - 0.045 * math.cos(0.2)) * math.cos(0.2)
    assert slid == pytest.approx([0.0, pull * 0.3**2 / 2], abs=0.01)


def test_a_gap_combines_its_grounds_and_can_put_the_first_step_further_off(puck):
    gap = Gap(effects=[fx.Slope(angle=0.1), fx.Steps(height=0.05, distance=1.0)])
    ground, edge = gap.conditions(puck, 0.0).parameters().ground, puck.scene.clearing + 1.0
    heights = [ground.height(edge + beyond, 0.0) for beyond in (-0.01, 0.5)]
    assert heights == pytest.approx([0.0, 0.05 + 0.5 * math.tan(0.1)])


def test_a_target_draws_its_rough_ground_from_the_seed_of_each_run(puck):
    gap = Gap(effects=[fx.RoughGround(height=0.004), fx.Push(force=(11.0, 0, 0))])
    with closing(Target(make_engine("mujoco", puck), gap)) as target:

        def levels(seed):
            target.reset(seed)
            return [target.step(np.zeros(2)) or target.ground_level() for _ in range(80)]

        first = levels(1)
        assert any(first) and levels(2) != first and levels(1) == first


@pytest.mark.parametrize(
    ("robot", "effect", "message"),
    [
        ("hopper", "{kind: slope, angle: 10}", "angle.*0.7"),
        ("hopper", "{kind: steps, height: 0.05, start: 2}", "cannot change under a robot"),
        ("hopper", "{kind: rough_ground, height: 0.02, size: 0.001}", "size.*0.1"),
        ("reacher", "{kind: slope, angle: 0.1}", "needs a robot with a floating base"),
    ],
)
def test_ground_that_cannot_be_is_refused(tmp_path, robot, effect, message):
    (tmp_path / "gap.yaml").write_text(f"effects: [{effect}]")
    with pytest.raises(InputError, match=message):
        load_gap(tmp_path / "gap.yaml", load_robot(robot))
