"""A batch of robots moves as the deployed simulators do."""

from contextlib import closing

import numpy as np
import pytest
from rl_tools import LIFT, make_job

from nextstate.control.network import Coverage
from nextstate.policy.learned.goals import Goal
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.rl.methods.twin import HybridNetwork
from nextstate.rl.ranges import TERRAIN
from nextstate.rl.simulation.fleet import Fleet
from nextstate.rl.simulation.rows import to_rows, to_state
from nextstate.rl.simulation.simulator import Simulator
from nextstate.robot.robot import load_robot
from nextstate.sim.engine import Drive, make_engine
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target
from nextstate.sim.gaps.terrain import Slope, Steps
from nextstate.sysid.gap.hybrid.engines import wrap
from nextstate.sysid.gap.hybrid.networks import Correction

NAMES = ("mass", "payload", "gravity", "motor_gain", "dry_friction", "delay", "lag")
VALUES = np.array([[1.0, 0.0, 1.0, 1.0, 0.0, 0.0, 0.0], [1.3, 0.5, 1.2, 0.8, 0.7, 0.012, 0.01]])


def gap_of(robot, mass, payload, gravity, gain, friction, delay, lag):
    dry = (friction * robot.max_effort / robot.max_effort.max()).tolist()
    body = [fx.Mass(scale=mass), *([fx.Payload(mass=payload)] if payload else [])]
    motors = [fx.MotorGain(gain=gain), fx.Delay(seconds=delay), fx.Lag(time_constant=lag)]
    return Gap(effects=[*body, *motors, fx.Gravity(scale=gravity), fx.Friction(dry=dry)])


@pytest.mark.parametrize(
    ("name", "cores"), [("hopper", 2), ("humanoid", 1), ("reacher", 1), (LIFT, 1), ("iiwa", 2)]
)
def test_each_robot_moves_as_a_target_with_the_same_gap(name, cores):
    robot = load_robot(name)
    commands = np.random.default_rng(0).normal(0, 0.02 * robot.max_effort, (12, len(robot.joints)))
    with closing(Fleet(Simulator(robot, cores), NAMES, 2, 0)) as fleet:
        fleet.configure(fleet.everyone, VALUES)
        fleet.place(fleet.everyone, np.tile(to_rows(robot.at_rest()), (2, 1)))
        for command in commands:
            fleet.step(np.tile(command, (2, 1)))
    assert np.abs(fleet.rows[0] - fleet.rows[1]).max() > 0.01
    for values, row in zip(VALUES.tolist(), fleet.rows, strict=True):
        with closing(Target(make_engine(robot.source_engine, robot), gap_of(robot, *values))) as t:
            t.reset(0, robot.home)
            for command in commands:
                t.step(command)
            np.testing.assert_allclose(row, to_rows(t.true_state()), atol=1e-4)


def test_robots_hop_over_their_own_ground_as_targets_do_with_heights_above_it():
    robot, goal = load_robot("hopper"), Goal(0.0, np.zeros(3), np.zeros(3))
    policy, rows = LearnedPolicy(robot), []
    values = np.array([[0, 0, 0], [0, 0.03, -0.01], [0.01, 0, 0], [0.01, 0, 0]])
    with closing(Fleet(Simulator(robot), TERRAIN, 4, 0)) as fleet:
        fleet.configure(fleet.everyone[:2], values[:2])
        fleet.configure(fleet.everyone[2:], values[2:])  # they need more boxes
        fleet.place(fleet.everyone, np.tile(to_rows(robot.at_rest()), (4, 1)))
        for _ in range(200):
            fleet.step(np.array([policy.act(to_state(row, 3), goal) for row in fleet.rows]))
    for effects in ([], [Slope(angle=0.03), Steps(height=-0.01)]):
        with closing(Target(make_engine("mujoco", robot), Gap(effects=effects))) as target:
            target.reset(0, robot.home)
            for _ in range(201):
                row = to_rows(target.true_state())
                row[8] -= target.ground_level()
                target.step(policy.act(to_state(row, 3), goal))
            rows.append(row)
    assert target.ground_level() > 0.01
    np.testing.assert_allclose(fleet.rows[:2], rows, atol=0.02)
    assert np.abs(fleet.rows[2] - fleet.rows[3]).max() > 0.05


@pytest.mark.parametrize("kind", ["actuator", "residual"])
def test_a_hybrid_network_acts_on_a_batch_as_in_its_engine(kind):
    robot, rng, width = load_robot(LIFT), np.random.default_rng(0), 2 + (kind == "residual")
    weights, everywhere = (
        rng.normal(0, 0.1, (5 * width, 1)),
        Coverage(np.zeros(width), 0 * np.eye(width)),
    )
    correction = Correction(kind, lambda given: given.reshape(len(given), -1) @ weights, everywhere)
    simulator = Simulator(robot, groundings=(HybridNetwork(robot, correction),))
    engine = wrap(make_engine("mujoco", robot), [correction])
    with closing(Fleet(simulator, (), 1, 0)) as fleet, closing(engine):
        for command in rng.normal(10.0, 5.0, (10, 1)):
            fleet.step(command[None])
            engine.drive(Drive(command))
        np.testing.assert_allclose(fleet.rows[0], to_rows(engine.read_state()), atol=1e-9)


def test_each_episode_draws_its_own_dynamics_and_sensors(tmp_path):
    job = make_job(tmp_path, ranges={"payload": [0, 2], "position_noise": [0, 0.1]})
    with closing(job.new_world(64, 0)) as world:
        world.reset()
        first = world.fleet.values.copy()
        world.step(np.zeros((64, 1)))
        sinking = 9.81 * first[:, 0] / (1 + first[:, 0]) * job.robot.period
        np.testing.assert_allclose(world.fleet.rows[:, 1], -sinking, rtol=0.06)  # less damping
        errors = world.observation[:, 1] - world.fleet.rows[:, 0]
        assert np.std(errors / first[:, 1]) == pytest.approx(1.0, abs=0.3)
        for _ in range(world.length):
            world.step(np.zeros((64, 1)))
        assert np.ptp(first[:, 0]) > 1.5
        assert (world.fleet.values != first).all()


def test_the_tip_of_a_batch_is_that_of_each_pose(iiwa):
    link, (poses, ways) = iiwa.payload_link, np.random.default_rng(0).normal(size=(2, 3, 7))
    chain, dynamics = iiwa.dynamics.chain(link), iiwa.dynamics
    found = zip(poses, ways, chain.position(poses), chain.gradient(poses, ways[:, :3]), strict=True)
    for pose, way, point, gradient in found:
        np.testing.assert_allclose(point, dynamics.link_position(pose, link), atol=1e-12)
        np.testing.assert_allclose(gradient, way[:3] @ dynamics.jacobian(pose, link), atol=1e-5)
