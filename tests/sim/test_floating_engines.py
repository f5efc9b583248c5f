"""The scene and MuJoCo against mechanics, and PyBullet against MuJoCo."""

import itertools
from contextlib import closing
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from engine_rigs import ODDITY, TABLE, rig, skip_unless_installed
from scipy.spatial.transform import Rotation

from nextstate.core.errors import InputError
from nextstate.core.ticks import Base, State
from nextstate.robot.robot import Robot, load_robot
from nextstate.sim.engine import BodyChanges, Drive, Force, Load, MassChange, make_engine

NAMES = ("mujoco", "pybullet")
on_every_engine = pytest.mark.parametrize("name", [*NAMES, "gazebo"], indirect=True)
LIGHT_HAND = {"rotor_inertia": 0, "home": 0.8, "max_effort": 1}


@pytest.fixture(scope="module", params=["hopper", "half_cheetah", "humanoid", "oddity"])
def engines(request, tmp_path_factory):
    if request.param == "oddity":
        robot = rig(tmp_path_factory.mktemp("rig"), ODDITY, True, "position", LIGHT_HAND)
    else:
        robot = load_robot(request.param)
    with closing(make_engine(NAMES[0], robot)) as one, closing(make_engine(NAMES[1], robot)) as two:
        yield one, two


@pytest.fixture
def name(request):
    skip_unless_installed(request.param)
    return request.param


def flying(robot):
    """Tumbling high up, with joints far from their limits."""
    rng = np.random.default_rng(0)
    base = np.r_[0.4, 0.2, 3.0, rng.normal(size=10)]
    if robot.scene.planar:
        base[[1, 3, 5, 8, 10, 12]] = 0.0
    base[3:7] /= np.linalg.norm(base[3:7])
    middle = robot.home if robot.spec.name == "rig" else (robot.lower + robot.upper) / 2
    return State(middle, rng.normal(size=len(middle)), Base.of(base))


def flat(state):
    return np.concatenate([state.position, state.velocity, state.base.row()])


def after(engine, state, drive, parameters=None, ticks=1):
    engine.set_parameters(parameters or BodyChanges())
    engine.set_state(state)
    for _ in range(ticks):
        engine.drive(drive)
    return engine.read_state()


def gentle_commands(engine):
    robot = engine.robot
    noise = np.random.default_rng(1).normal(size=(engine.substeps, len(robot.joints)))
    return robot.servo.command(0.02 * robot.max_effort * noise, flying(robot))


def test_the_engines_agree_in_flight_under_every_drive_and_parameter(engines):
    robot, commands = engines[0].robot, gentle_commands(engines[0])
    start, some = flying(robot), np.linspace(0.5, 1.0, len(robot.joints))
    plain, limb = Drive(commands[0]), robot.links[-1]
    cases = [
        (plain, BodyChanges()),
        (Drive(commands), BodyChanges()),
        (replace(plain, gain=some, offset=0.1 * some), BodyChanges()),
        (replace(plain, pace=1.3), BodyChanges()),
        (replace(plain, disturbance=lambda now, motor: 0.1 * now.position - motor / 5), None),
        (
            plain,
            BodyChanges(gravity=(1.0, 0.0, -5.0), viscous_friction=some, rotor_inertia=some / 20),
        ),
        (plain, BodyChanges(loads=(Load(limb, 3.0, (0.1, 0.05, 0.02)),))),
        (plain, BodyChanges(masses=(MassChange(limb, 2.0, (0.03, 0.02, 0.0)),))),
        (plain, BodyChanges(pushes=(Force(limb, (5.0, 3.0, 2.0)),))),
    ]
    ends = np.array([[flat(after(engine, start, *case)) for engine in engines] for case in cases])
    assert np.abs(ends[:, 0] - ends[:, 1]).max(axis=1) == pytest.approx(0, abs=2e-4)
    assert np.abs(ends[1:, 0] - ends[0, 0]).max(axis=1).min() > 2e-3


def test_the_engines_settle_alike_on_the_floor(engines):
    robot = engines[0].robot
    still = Drive(robot.home * (robot.spec.command.kind == "position"))
    ticks = round(0.3 / robot.period)
    one, two = (after(engine, robot.at_rest(), still, ticks=ticks).base for engine in engines)
    assert 0.0 < one.position[2] < robot.at_rest().base.position[2]
    assert two.position == pytest.approx(one.position, abs=0.02)


def test_a_tick_on_the_floor_depends_on_its_start_alone(engines):
    for engine in engines:
        drive = Drive(gentle_commands(engine)[0])
        landed = after(
            engine, engine.robot.at_rest(), drive, ticks=round(0.2 / engine.robot.period)
        )
        first = flat(after(engine, landed, drive))
        after(engine, landed, Drive(-drive.commands), BodyChanges(ground_friction=0.1), ticks=4)
        assert flat(after(engine, landed, drive)) == pytest.approx(first, abs=1e-9)


def test_base_velocity_is_in_the_world_and_spin_in_the_base(engines):
    for engine in engines:
        start = flying(engine.robot)
        end = after(engine, start, Drive(gentle_commands(engine)[0], pace=1e-4)).base
        start, time = start.base, 1e-4 * engine.robot.period
        turn = Rotation.from_quat(start.orientation).inv() * Rotation.from_quat(end.orientation)
        assert (end.position - start.position) / time == pytest.approx(start.velocity, abs=2e-3)
        assert turn.as_rotvec() / time == pytest.approx(start.angular_velocity, abs=2e-3)


def test_a_state_puts_the_base_body_where_it_says(engines):
    scene, state = engines[0].robot.scene, flying(engines[0].robot)
    data = mujoco.MjData(scene.model)
    data.qpos[:], data.qvel[:] = scene.coordinates(state)
    mujoco.mj_kinematics(scene.model, data)
    assert data.xpos[scene.base_body] == pytest.approx(state.base.position)
    turned = Rotation.from_quat(state.base.orientation).as_matrix()
    assert data.xmat[scene.base_body].reshape(3, 3) == pytest.approx(turned)
    assert flat(scene.state(data.qpos, data.qvel)) == pytest.approx(flat(state))


@on_every_engine
def test_a_load_moves_as_a_model_compiled_with_it(name, tmp_path):
    box = '<geom type="box" size="0.05 0.04 0.03"/>'
    ends = []
    for description, loads in [
        (ODDITY, (Load("leg", 2.0, (0.1, -0.2, 0.05)),)),
        (ODDITY.replace(box, box + '<geom size="1e-4" mass="2" pos="0.1 -0.2 0.05"/>'), ()),
    ]:
        robot = rig(tmp_path, description, True, "position", LIGHT_HAND)
        with closing(make_engine(name, robot)) as engine:
            end = after(engine, flying(robot), Drive(robot.home), BodyChanges(loads), ticks=5)
        ends.append(flat(end))
    assert ends[0] == pytest.approx(ends[1], abs=1e-5)


@on_every_engine
def test_a_joint_stops_at_limits_that_are_counted_from_its_ref(name, tmp_path):
    robot = rig(tmp_path, ODDITY, True, turn={"home": 0.8, "rotor_inertia": 0.01})
    with closing(make_engine(name, robot)) as engine:
        for torque, limit in [(0.3, 1.2), (-0.3, 0.5)]:
            drive, space = Drive(np.array([torque, 0.0])), BodyChanges(gravity=(0, 0, 0))
            end = after(engine, flying(robot).stilled(), drive, space, ticks=50)
            assert end.position[0] == pytest.approx(limit, abs=0.01)


@on_every_engine
@pytest.mark.parametrize(
    ("floor", "contact", "friction"),
    [
        ('friction="0.2"', "", 0.5),
        ('friction="0.2" priority="1"', "", 0.2),
        ('contype="0" conaffinity="0"', '<pair geom1="a" geom2="b" friction="0.3 0.3"/>', 0.3),
    ],
)
def test_friction_is_that_of_the_pair(name, floor, contact, friction, tmp_path):
    plane = (
        f'<contact>{contact}</contact><worldbody><geom name="a" type="plane" size="0 0 1" {floor}/>'
    )
    description = TABLE.replace("<worldbody>", plane).replace('type="box"', 'name="b" type="box"')
    robot = rig(tmp_path, description, True)
    start = robot.at_rest()
    start.base.velocity[0] = 3.0
    with closing(make_engine(name, robot)) as engine:
        end = after(engine, start, Drive(np.array([0.0, 9.81])), ticks=50)
    assert 3.0 - end.base.velocity[0] == pytest.approx(friction * 9.81 * 0.5, rel=0.1)


def test_soft_ground_gives_way_equally_in_both_engines(tmp_path):
    robot = rig(tmp_path, TABLE.replace('friction="0.5"', 'margin="0.004"'), True)
    heights = []
    for name, softness in itertools.product(NAMES, (5.0, 7.0)):  # deeper than solimp's width
        with closing(make_engine(name, robot)) as engine:
            drive, ground = Drive(np.array([0.0, 9.81])), BodyChanges(ground_softness=softness)
            heights.append(after(engine, robot.at_rest(), drive, ground, 150).base.position[2])
    assert heights[0] > 0.102 and heights[0] - heights[1] > 5e-4
    assert heights[2:] == pytest.approx(heights[:2], abs=2e-5)


@on_every_engine
@pytest.mark.parametrize("excluded", [False, True])
def test_parts_collide_unless_they_are_excluded(name, excluded, tmp_path):
    description = TABLE.replace("<inertial", '<geom type="capsule" size="0.03 0.02"/><inertial')
    if excluded:
        contact = '<contact><exclude body1="arm" body2="weight"/></contact><worldbody>'
        description = description.replace("<worldbody>", contact)
    robot = rig(tmp_path, description, True)
    with closing(make_engine(name, robot)) as engine:
        drop = -after(engine, robot.at_rest(), Drive(np.zeros(2)), ticks=30).position[1]
    # It falls through the table, which is its parent.
    assert drop == pytest.approx(9.81 * 0.3**2 / 2 if excluded else 0.1, abs=0.015)


def test_pybullet_says_what_it_leaves_out(tmp_path, caplog):
    robot = rig(tmp_path, TABLE.replace("<worldbody>", '<option density="1000"/><worldbody>'), True)
    make_engine("pybullet", robot).close()
    assert "leaves out its fluid forces" in caplog.text


def test_pybullet_takes_links_up_to_its_limit(tmp_path):
    def with_frames(count):
        frames = "<body/>" * count + '<body name="arm"'
        return rig(tmp_path, TABLE.replace('<body name="arm"', frames), True)

    with closing(make_engine("pybullet", with_frames(124))) as engine:
        engine.step(np.zeros(2))
        assert engine.read_state().velocity[1] < 0
    with pytest.raises(InputError, match="129 links in PyBullet"):
        make_engine("pybullet", with_frames(125))


def test_gazebo_agrees_in_flight_and_on_the_floor_and_repeats_itself(engines):
    skip_unless_installed("gazebo")
    robot = engines[0].robot
    fine = robot.spec.simulation.model_copy(update={"physics_step": 0.001})
    robot = Robot(robot.spec.model_copy(update={"simulation": fine}), robot.description, robot.path)
    with closing(make_engine("mujoco", robot)) as one, closing(make_engine("gazebo", robot)) as two:
        commands, limb = gentle_commands(one), robot.links[-1]
        some = np.linspace(0.5, 1.0, len(robot.joints))
        drive = Drive(commands, some, 0.1 * some, lambda now, motor: 0.1 * now.position - motor / 5)
        changes = BodyChanges(
            loads=(Load(limb, 3.0, (0.1, 0.05, 0.02)),),
            rotor_inertia=some / 20,
            gravity=(1.0, 0.0, -5.0),
            viscous_friction=some,
            pushes=(Force(limb, (5.0, 3.0, 2.0)),),
        )
        ends = [flat(after(engine, flying(robot), drive, changes)) for engine in (one, two)]
        assert ends[1] == pytest.approx(ends[0], abs=2e-4)
        still = Drive(robot.home * (robot.spec.command.kind == "position"))
        ticks = round(0.3 / robot.period)
        ends = [after(engine, robot.at_rest(), still, ticks=ticks) for engine in (one, two, two)]
    assert ends[1].base.position == pytest.approx(ends[0].base.position, abs=0.02)
    assert flat(ends[2]) == pytest.approx(flat(ends[1]), abs=1e-9)


def test_gazebo_survives_a_command_that_is_not_finite():
    skip_unless_installed("gazebo")
    robot = load_robot("hopper")
    with closing(make_engine("gazebo", robot)) as engine:
        assert np.isnan(after(engine, robot.at_rest(), Drive(np.full(3, np.nan))).position).all()
        assert np.isfinite(flat(after(engine, robot.at_rest(), Drive(np.zeros(3))))).all()


def test_a_heavy_rotor_lands_in_gazebo_as_in_pybullet():
    """Hopper's rotors outweigh its foot eightfold, and Gazebo has none."""
    skip_unless_installed("gazebo")
    robot = load_robot("hopper")
    start, ends = robot.at_rest(np.array([-0.3, -0.6, 0.3])), []
    start.base.velocity[2] = -2.0
    for name, rotors in [("pybullet", 1.0), ("gazebo", 1.0), ("pybullet", 0.01)]:
        with closing(make_engine(name, robot)) as engine:
            changes = BodyChanges(rotor_inertia=np.full(3, rotors))
            ends.append(after(engine, start, Drive(np.zeros(3)), changes, ticks=8).position)
    assert np.abs(ends[1] - ends[0]).max() < 0.1 * np.abs(ends[2] - ends[0]).max()


def test_the_reacher_moves_alike_in_both_fixed_base_engines():
    robot, paths = load_robot("reacher"), []
    for name in NAMES:
        with closing(make_engine(name, robot)) as engine:
            path = []
            for tick in range(50):
                engine.drive(Drive(20 * np.cos(0.15 * tick + np.arange(2) / 5)))
                path.append(engine.read_state().position)
        paths.append(np.array(path))
    assert np.ptp(paths[0], axis=0).min() > 0.5
    assert np.abs(paths[0] - paths[1]).max() < 3e-3
