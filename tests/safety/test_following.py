"""A robot that does not answer must not be left with a wound-up command."""

import numpy as np
import pytest

from nextstate.core.ticks import (
    DIRECT,
    EpisodePlan,
    Layers,
    Measurement,
    Mode,
    Outcome,
    Proposal,
    State,
)
from nextstate.robot.robot import load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.safety.monitor import Monitor
from nextstate.safety.response.following import Following
from nextstate.sim.gaps.gap import Gap, demo_gap
from nextstate_benchmarks.suites.harm.robots import edited, with_joints


@pytest.mark.parametrize(
    ("name", "layers"), [("iiwa_real", Layers()), ("xarm6", Layers()), ("iiwa", DIRECT)]
)
def test_arming_against_the_brakes_latches_and_unwinds(name, layers):
    robot, rng = load_robot(name), np.random.default_rng(0)
    rig, monitor, extra = InProcessRig(robot, Gap()), Monitor(robot), []
    rig.planner.begin(EpisodePlan(layers=layers))
    for tick in range(round(2.0 / robot.period)):
        now, state = tick * robot.period, State(rng.normal(robot.home, 1e-5), 0 * robot.home)
        proposal = rig.controller.propose(rig.planner.desire(Measurement(tick, now, state)))
        step = monitor.on_proposal(proposal, now)
        rig.planner.on_step(step)
        rig.controller.on_step(step)
        if tick == 0:
            assert monitor.arm(now).ok
            continue
        weight = robot.dynamics.gravity(robot.home) * robot.servo.is_identity  # a servo sags
        effort = robot.servo.effort(step.command, state) - weight
        extra.append(np.abs(effort / robot.max_effort).max())
    rig.close()
    assert monitor.mode is Mode.FALLBACK and "does not follow" in monitor.reason
    assert extra[-1] < 0.02
    assert name == "xarm6" or max(extra) < 0.75  # a stiff servo's estimate saturates at once


def watch(robot, seconds, position, reference, share):
    """Each signal is a function of time; ``share`` is of the effort limits."""
    following, zero = Following(robot), 0 * robot.home
    for tick, time in enumerate(np.arange(0, seconds, robot.period)):
        here, goal = (State(robot.home + signal(time), zero) for signal in (position, reference))
        command = share(time) * robot.max_effort
        proposal = Proposal(Measurement(tick, time, here), goal, command)
        following.update(proposal, command, command >= robot.max_effort)
    return following.problem


def test_saturation_latches_only_while_the_error_grows(iiwa):
    assert "falls behind" in watch(iiwa, 1.5, lambda t: 0.1 * t, lambda t: 0.4 * t, lambda _: 1)
    assert not watch(iiwa, 3, lambda t: 0.1 * t, lambda t: 0.1 * t + 0.4, lambda _: 1)


@pytest.mark.parametrize("kind", ["effort", "velocity", "position"])
@pytest.mark.parametrize("winds_up", [False, True])
def test_the_end_of_hard_braking_is_no_wind_up(iiwa, kind, winds_up):
    """The second joint brakes for 0.2 s, and stops 0.03 rad short."""
    robot = with_joints(iiwa, stiffness=[100.0] * 7, damping=[20.0] * 7, max_effort=[100.0] * 7)
    robot = edited(robot, command={"kind": kind, "adds_gravity": False})
    following, way = Following(robot), np.eye(7)[1]
    for tick, time in enumerate(np.arange(-0.2, 0.6, robot.period)):
        early, acceleration = min(time, 0.0), -20.0 * (time < 0) * way
        goal = State(robot.home + acceleration * early**2 / 2, acceleration * early)
        effort = robot.dynamics.inverse(goal.position, goal.velocity, acceleration)
        command = robot.servo.command(effort + winds_up * 200 * max(time, 0.0) * way, goal)
        here = Measurement(tick, time, State(goal.position - 0.03 * way, goal.velocity))
        following.update(Proposal(here, goal, command), command, np.zeros(7, bool))
    assert bool(following.problem) == winds_up


def test_holding_a_growing_load_and_sticking_briefly_are_fine(iiwa):
    assert not watch(iiwa, 5, lambda _: 0, lambda _: 0, lambda t: 0.1 * t)
    assert not watch(iiwa, 5, lambda _: 0, lambda _: 0.45, lambda _: 0.4)
    assert not watch(iiwa, 5, lambda t: 0.2 * (t // 0.5), lambda t: 0.4 * t, lambda t: t % 0.5 / 3)


@pytest.mark.parametrize("seed", [0, 5])
def test_direct_transfer_across_the_demo_gap_is_left_alone(iiwa, seed):
    rig = InProcessRig(iiwa, demo_gap(iiwa, seed))
    outcome = rig.run_episode(EpisodePlan(seed, duration=4.0, layers=DIRECT)).outcome
    rig.close()
    assert outcome is Outcome.COMPLETED
