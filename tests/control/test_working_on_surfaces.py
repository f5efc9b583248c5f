"""A stiffness for each direction, and the force on a surface that is not where it is believed."""

from contextlib import closing

import numpy as np
import pinocchio
import pytest

from nextstate.core.errors import InputError
from nextstate.core.ticks import DIRECT, EpisodePlan, Layers
from nextstate.policy.contact.compliance import Impedance
from nextstate.policy.contact.surfaces import Surface, Surfaces, blocked_directions, free_directions
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.policy.learned_runner import LearnedRunner
from nextstate.policy.motion.path import Points
from nextstate.policy.motion.planning import Present, TrajectoryPlanner
from nextstate.policy.motion.pose import PoseSolver
from nextstate.policy.motion.profiles import at_rest
from nextstate.robot.robot import Robot, load_robot
from nextstate.robot.spec.contact import ComplianceSpec, WrenchSensorSpec
from nextstate.robot.spec.policy import PolicySpec
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.scene_effects import ObjectError


def changed(robot, **fields):
    return Robot(robot.spec.model_copy(update=fields), robot.description, robot.path)


def above_board(robot, height):
    """Joint positions with the tool's tip at a height over the middle of the board."""
    solver = PoseSolver(robot)
    flange = robot.dynamics.link_pose(robot.home, solver.link)[0]
    way = robot.object_poses[0, :3] + [0, 0, height] - robot.tool_position(robot.home)
    target, position = pinocchio.SE3(flange.rotation, flange.translation + way), robot.home
    for _ in range(3):
        position = solver.solve(target, position, robot.home)[0]
    return position


@pytest.fixture(scope="module")
def presser():
    """It starts 4 cm over the board, with 1,000 N/m upward."""
    robot = load_robot("wipe")
    homes = zip(robot.spec.joints, above_board(robot, 0.04), strict=True)
    joints = [joint.model_copy(update={"home": float(home)}) for joint, home in homes]
    compliance = ComplianceSpec(stiffness=(None, None, 1000.0))
    return changed(robot, joints=joints, policy=PolicySpec(), compliance=compliance)


def pressing_force(robot, layers, *effects):
    """After a trajectory to 10 mm under the board."""
    points = Points(np.array([0.0, 1.0]), np.array([robot.home, above_board(robot, -0.01)]))
    with closing(InProcessRig(robot, Gap(effects=list(effects)), "mujoco")) as rig:
        rig.reset(0)
        rig.planner.begin(EpisodePlan(layers=layers))
        rig.planner.hold()
        for tick in range(380):
            rig.tick()
            if tick == 80:
                start = Present(1.0, at_rest(robot.home))
                rig.planner.commander.submit(TrajectoryPlanner(robot).play(points, start))
        assert rig.monitor.mode.in_control, rig.monitor.reason
        return rig.target.tool_wrench()[2]


@pytest.mark.parametrize("off", [0.005, -0.005])
def test_a_surface_that_is_off_gets_the_sources_force(presser, off):
    moved = ObjectError(name="board", shift=(0.0, 0.0, off))
    assert pressing_force(presser, Layers(), moved) == pytest.approx(10.0, abs=1.0)
    assert pressing_force(presser, DIRECT, moved) == pytest.approx(10.0 + 1000 * off, abs=1.0)


def test_a_surface_is_not_followed_beyond_its_tolerance(presser):
    absent = ObjectError(name="board", shift=(0.0, 0.0, -0.03))
    assert pressing_force(presser, Layers(), absent) == 0.0


def test_an_arm_that_is_armed_under_a_believed_surface_stays_there(presser):
    homes = zip(presser.spec.joints, above_board(presser, -0.004), strict=True)
    joints = [joint.model_copy(update={"home": float(home)}) for joint, home in homes]
    robot, lower = changed(presser, joints=joints), ObjectError(name="board", shift=(0, 0, -0.01))
    with closing(InProcessRig(robot, Gap(effects=[lower]), "mujoco")) as rig:
        rig.reset(0)
        rig.planner.hold()
        heights = [
            robot.tool_position(rig.tick().measurement.state.position)[2] for _ in range(120)
        ]
        assert rig.monitor.mode.in_control, rig.monitor.reason
    assert np.ptp(heights) < 5e-4


def test_a_wrist_sensor_corrects_what_the_model_cannot_see(presser):
    """The motors weaken once the tool is on the board, where nothing may be learned."""
    weaker = fx.MotorGain(gain=0.93, start=2.1)
    sensor = WrenchSensorSpec(topic="wrist", link="lbr_iiwa_link_7")
    assert pressing_force(presser, Layers(), weaker) > 13.0
    sensing = changed(presser, wrench_sensor=sensor)
    assert pressing_force(sensing, Layers(), weaker) == pytest.approx(10.0, abs=1.0)


@pytest.mark.parametrize("name", ["iiwa", "xarm6"])
def test_the_tool_gives_way_by_its_stiffness_and_only_where_one_is_set(name):
    robot = changed(load_robot(name), compliance=ComplianceSpec(stiffness=(None, 600.0, None)))
    push = fx.Push(force=(0.0, 12.0, 0.0), start=1.0)
    with closing(InProcessRig(robot, Gap(effects=[push]), "mujoco")) as rig:
        rig.reset(0)
        rig.planner.begin(EpisodePlan())
        rig.planner.hold()
        places = [robot.tool_position(rig.tick().measurement.state.position) for _ in range(500)]
        assert rig.monitor.mode.in_control, rig.monitor.reason
    assert places[-1] - places[95] == pytest.approx([0.0, 0.02, 0.0], abs=0.004)


def test_stiff_servos_are_not_sent_into_a_surface(presser):
    gains = {"stiffness": 8000.0, "damping": 100.0}
    robot = changed(
        presser,
        joints=[joint.model_copy(update=gains) for joint in presser.spec.joints],
        command=presser.spec.command.model_copy(update={"kind": "position", "adds_gravity": True}),
        compliance=ComplianceSpec(),
    )
    with pytest.raises(InputError, match="collides with board"):
        pressing_force(robot, Layers())


def test_a_long_tool_on_stiff_springs_does_not_ring():
    stiff = ComplianceSpec(stiffness=(2000.0,) * 3, angular_stiffness=(100.0, 100.0, 30.0))
    robot, axes = changed(load_robot("push"), compliance=stiff), np.eye(6)
    law, tool = Impedance(robot), robot.tool_pose(robot.home)

    def response(*errors):
        return tool[1] @ law.acceleration(robot.home, tool, errors, 0 * robot.home, 0 * axes[0])

    springs = np.transpose([response(axis, 0 * axis) for axis in axes])
    dampers = np.transpose([response(0 * axis, axis) for axis in axes])
    poles = np.linalg.eigvals(np.block([[0 * axes, axes], [-springs, -dampers]]))
    assert (-poles.real / abs(poles)).min() > 0.9
    assert np.linalg.eigvals(springs).real.max() == pytest.approx((0.35 / robot.period) ** 2, 0.01)


def test_a_surface_counts_from_its_tolerance_on(presser):
    surfaces = Surfaces(presser)
    assert not surfaces.near(above_board(presser, 0.02), None)
    for height in (0.01, -0.003):
        nearest = surfaces.near(above_board(presser, height), None)[0]
        assert [nearest.gap, *nearest.normal] == pytest.approx([height, 0, 0, 1], abs=2e-4)


@pytest.mark.parametrize(
    ("others", "free"),
    [
        ([[0.1, 0, 0.995]], [1, 1, 0, 0, 0, 1]),
        ([[0.1, 0, 0.995], [-1, 0, 0]], [0, 1, 0, 0, 0, 0]),
        ([[0, 0, -1]], [0] * 6),
    ],
)
def test_a_corner_leaves_only_its_edge_free_and_a_slot_nothing(others, free):
    normals = np.array([[0.0, 0, 1], *others])
    planes = [Surface(0.0, n, 0.01, True, lambda shift, n=n: (0.0, n)) for n in normals]
    assert np.allclose(free_directions(blocked_directions(planes)), np.diag(free))


def test_an_edge_within_the_tolerance_may_block_the_way_past_it(presser):
    surfaces = Surfaces(presser)
    position, objects = above_board(presser, 0.004), presser.object_poses.copy()
    assert len(blocked_directions(surfaces.near(position, objects))) == 1
    while surfaces.near(position, objects)[0].gap < 0.0041:  # until the tool is just past the edge
        objects[0, 0] += 0.001
    assert len(blocked_directions(surfaces.near(position, objects))) > 1


def test_a_hole_that_lies_lower_than_believed_is_not_pressed_on_any_harder():
    robot = load_robot("peg")
    pressing = LearnedPolicy(robot, lambda seen: [0.0, 0.0, -1.0])
    gap = Gap().plus(ObjectError(name="hole", shift=(0.002, 0.001, -0.003)))
    with closing(InProcessRig(robot, gap, "mujoco")) as rig:
        rig.planner.runner = LearnedRunner(robot, pressing)
        forces = [rig.target.tool_wrench()[2] for _ in rig.steps(EpisodePlan(0, 4.5))]
    assert np.mean(forces[-50:]) == pytest.approx(6.0, abs=1.0)
