"""The inverse model, identification and training on a floating base."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from nextstate.control.model import Model, parameter_names
from nextstate.control.model_files import load_model, save_model
from nextstate.control.simulator.observer import FloatingObserver
from nextstate.core.errors import InputError
from nextstate.core.ticks import (
    DIRECT,
    Base,
    EpisodePlan,
    Layers,
    Measurement,
    Mode,
    Outcome,
    State,
    Step,
    Timing,
)
from nextstate.learning.train import effort_error, train_model
from nextstate.robot.robot import load_robot
from nextstate.sim.engine import make_engine
from nextstate.sim.floating.identified import IdentifiedSimulator
from nextstate.sim.floating.response import Responses
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target
from nextstate.sysid.online.floating import FloatingIdentifier
from nextstate_benchmarks.suites.transfer.baselines import Direct
from nextstate_benchmarks.suites.transfer.episodes import run_episode
from nextstate_benchmarks.suites.transfer.rigs import Setting, rig_for
from nextstate_benchmarks.suites.transfer.study import learn
from nextstate_benchmarks.suites.transfer.tasks import load_task, with_estimated_base


@pytest.fixture(scope="module")
def hopper():
    return load_task("hopper", None, None)


def target(robot, *effects):
    return Setting(robot, Gap().plus(*effects), "mujoco")


def named(robot, values):
    return dict(zip(parameter_names(robot), values, strict=True))


@pytest.mark.parametrize(("lift", "tolerance"), [(0.5, 0.02), (-0.005, 0.3)])
def test_the_response_matches_differences_in_flight_and_on_the_floor(hopper, lift, tolerance):
    pose = np.array([-0.2, -0.4, 0.2])
    height = hopper.at_rest(pose).base.position[2] + lift
    state, idle = State(pose, np.zeros(3), Base.upright(height)), np.zeros(3)
    simulator = IdentifiedSimulator(hopper)
    ends = [simulator.velocity_of(simulator.follow(state, push)) for push in (idle, *np.eye(3))]
    differenced = (ends[1:] - ends[0]).T
    error = Responses(hopper).at(state, idle).gain - differenced
    assert np.linalg.norm(error) < tolerance * np.linalg.norm(differenced)


def test_the_identified_simulator_predicts_a_late_and_weak_target(hopper):
    gap = Gap().plus(fx.Delay(seconds=0.018), fx.Lag(time_constant=0.02), fx.MotorGain(gain=0.7))
    real, simulator = Target(make_engine("mujoco", hopper), gap), IdentifiedSimulator(hopper)
    values = np.zeros_like(simulator.values)
    values[0] = np.log(0.7)
    simulator.use(values, Timing(2, 0.02, 0.25))
    sent = simulator.new_history()
    for command in np.random.default_rng(0).uniform(-100, 100, (30, 3)):
        sent.push(command)
        predicted = simulator.step(real.true_state(), sent.commands)
        real.step(command)
        assert predicted.velocity == pytest.approx(real.true_state().velocity, abs=1e-6)


@pytest.mark.parametrize("estimated", [False, True])
def test_two_seconds_of_data_keep_a_hopper_up_that_fell(hopper, estimated, tmp_path):
    effects = (fx.MotorGain(gain=0.7), fx.Payload(mass=2.0), fx.Delay(seconds=0.016))
    setting = target(hopper, *effects)
    setting = with_estimated_base(setting) if estimated else setting
    robot, plan = setting.robot, EpisodePlan(4, 3.0)
    with rig_for(setting, Direct()) as rig:
        assert not run_episode(rig, robot, replace(plan, layers=DIRECT)).completed
    with rig_for(setting) as rig:
        list(learn(rig, robot, 0, (250,)))
        model = rig.identifier.model
        save_model(model, robot, tmp_path / "model")
        rig.load_model(tmp_path / "model")
        assert run_episode(rig, robot, plan).completed
    found = named(robot, model.values)
    assert model.timing.delay == 2
    assert np.exp(found["log_motor_gain"]) == pytest.approx(0.7, abs=0.05 if estimated else 0.005)
    assert found["payload_kg"] == pytest.approx(2.0, abs=0.7 if estimated else 0.05)
    with pytest.raises(InputError, match=r"robot\.joints"):
        load_model(tmp_path / "model", load_robot("half_cheetah"))


def test_under_more_gravity_the_same_gait_plays_faster(hopper):
    values = Model.untrained(hopper).values.copy()
    values[1] = np.log(1.5)
    paths = []
    for gravity, seconds in ((1.0, 1.5 * 1.5**0.5), (1.5, 1.5)):
        with rig_for(target(hopper, fx.Gravity(scale=gravity))) as rig:
            if gravity > 1:
                rig.use_model(replace(Model.untrained(hopper), id="known", values=values))
            assert run_episode(rig, hopper, EpisodePlan(4, seconds)).completed
            paths.append(rig.target.true_state().base.position[0])
    assert paths[1] == pytest.approx(paths[0], rel=0.2)
    assert paths[0] > 1.0


def test_a_delay_is_found_online_but_not_while_out_of_control(hopper):
    with rig_for(target(hopper, fx.Delay(seconds=0.008))) as rig:
        steps = run_episode(rig, hopper, EpisodePlan(4, 2.0)).steps
        assert rig.identifier.estimate(0).timing == Timing(1, 0.0)
    bystander = FloatingIdentifier(hopper)
    for step in steps:
        bystander.on_step(replace(step, mode=Mode.FALLBACK))
    assert bystander.estimate(0).timing == Timing()


def test_a_swapped_model_does_not_jump_the_command(hopper):
    values = Model.untrained(hopper).values.copy()
    values[0] = np.log(0.6)
    commands = []
    for swaps in (False, True):
        with rig_for(target(hopper)) as rig:
            steps = rig.steps(EpisodePlan(4, 1.0, layers=Layers(observer=False)))
            for _ in range(40):
                next(steps)
            if swaps:
                rig.use_model(replace(Model.untrained(hopper), id="weak", values=values))
            commands.append([next(steps).command for _ in range(15)])
    apart = np.abs(np.subtract(*commands)).max(1)
    assert apart[0] < 1e-9 < 5 < apart.max()


def test_a_swap_does_not_drop_what_the_observer_was_correcting(hopper):
    values = Model.untrained(hopper).values.copy()
    values[0] = np.log(0.7)
    with rig_for(target(hopper, fx.MotorGain(gain=0.7))) as rig:
        steps = rig.steps(EpisodePlan(4, 1.0))
        before = list(islice(steps, 70))[-12:]
        rig.use_model(replace(Model.untrained(hopper), id="weak", values=values))
        after = list(islice(steps, 12))
    old, new = (
        np.mean([np.abs(s.measurement.state.velocity - s.reference.velocity) for s in part])
        for part in (before, after)
    )
    assert new < 1.5 * old


def test_a_robot_that_is_armed_again_after_its_episode_runs_its_policy(hopper):
    with rig_for(target(hopper)) as rig:
        run_episode(rig, hopper, EpisodePlan(4, 2 * hopper.period))
        now = rig.tick().measurement.stamp
        rig.monitor.stop(now)
        now = rig.tick().measurement.stamp
        assert rig.monitor.reset(now).ok and rig.monitor.arm(now).ok
        assert all(rig.tick().mode is Mode.RUNNING for _ in range(200))
        assert rig.planner.outcome is Outcome.COMPLETED


def test_a_skipped_state_is_not_taken_for_a_torque(hopper):
    with rig_for(target(hopper)) as rig:
        steps = rig.steps(EpisodePlan(4, 1.0))
        last = list(islice(steps, 30))[-1]
        for tick in range(30, 36):
            for _ in range(2):
                rig.target.step(last.command)
            stamp = last.measurement.stamp + 2 * hopper.period
            measurement = Measurement(tick, stamp, rig.target.true_state())
            proposal = rig.controller.propose(rig.planner.desire(measurement))
            last = Step(measurement, Mode.RUNNING, proposal.command)
            rig.controller.on_step(last)
            assert np.abs(proposal.disturbance).max() < 1e-3


@pytest.mark.parametrize(("kept", "least", "most"), [(0.97, 0.0, 0.15), (0.0, 0.9, 1.1)])
def test_the_observer_cancels_a_slow_torque_and_ignores_white_noise(kept, least, most):
    observer, rng = FloatingObserver(0.01, np.full(4, 50.0)), np.random.default_rng(0)
    torque, felt, left = np.zeros(4), [], []
    for _ in range(600):
        torque = kept * torque + rng.standard_normal(4)
        felt.append(torque)
        left.append(torque - observer.effort)
        observer.update(torque, 1)
    assert least < np.var(left[100:]) / np.var(felt[100:]) < most


def test_the_network_learns_a_cable_that_no_parameter_expresses(hopper, tmp_path):
    cable = fx.Cable(radius=[0.0, 0.05, 0.1], stiffness=2000.0, slack=-0.02)
    with rig_for(target(hopper, cable), Direct()) as rig:
        plans = [EpisodePlan(seed, 2.0, exploration=1, layers=DIRECT) for seed in range(3)]
        segments = [run_episode(rig, hopper, plan).segment(hopper) for plan in plans]
    save_model(train_model(hopper, segments[:1], segments[1:2], 0), hopper, tmp_path / "model")
    model = load_model(tmp_path / "model", hopper)
    full, plain = (
        effort_error(hopper, each, segments[2:]) for each in (model, replace(model, network=None))
    )
    assert full[1:].sum() < 0.6 * plain[1:].sum()
    cancelled = []
    for layers in (Layers(observer=False), Layers(observer=False, network=False)):
        with rig_for(target(hopper, cable)) as rig:
            rig.use_model(model)
            steps = run_episode(rig, hopper, EpisodePlan(9, 1.0, layers=layers)).steps[2:]
        cancelled.append(
            np.mean([np.abs(s.measurement.state.velocity - s.reference.velocity) for s in steps])
        )
    assert cancelled[0] < cancelled[1]


def test_a_log_without_a_base_is_refused(hopper):
    with rig_for(target(hopper), Direct()) as rig:
        segment = run_episode(rig, hopper, EpisodePlan(0, 0.2, layers=DIRECT)).segment(hopper)
    with pytest.raises(InputError, match="no floating base"):
        train_model(hopper, [replace(segment, base=None)], [], 0)
