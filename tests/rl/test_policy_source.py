"""A policy names the simulator that it was trained in, and that one becomes its source."""

import json
import re
import shutil
from contextlib import closing
from dataclasses import replace
from itertools import islice

import numpy as np
import onnx
import pytest
import torch
from rl_tools import LIFT, Servoing, lift_log, make_job

from nextstate.control.model import Model
from nextstate.core.errors import InputError
from nextstate.core.ticks import DIRECT, EpisodePlan, Layers, State, Timing
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.policy.learned.source_spec import KEY, SourceSpec, StoredDescription
from nextstate.policy.source import Source
from nextstate.rl import named_source
from nextstate.rl.actors import Actor
from nextstate.rl.export import export
from nextstate.rl.named_source import source_of
from nextstate.rl.robot_files import robot_file_text
from nextstate.rl.run_folder import write_bytes
from nextstate.rl.simulation.simulator import Grounding
from nextstate.robot.robot import Robot, load_robot
from nextstate.runtime.dashboard import Dashboard, NodeReport
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.parts import make_controller
from nextstate.runtime.simulation import simulate
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.training.scoring import mean_return

LOADED = Gap(effects=[fx.Payload(mass=2.0), fx.Delay(seconds=0.04)])


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """The folder of a policy that is made for that load and delay."""
    ranges = {"payload": [1.9, 2.1], "delay": [0.04, 0.04]}
    job = make_job(tmp_path_factory.mktemp("loaded"), ranges=ranges)
    write_bytes(job.folder / "policy.onnx", export(Servoing(load=2.0), job))
    (job.folder / "robot.yaml").write_text(robot_file_text(job.robot, job.folder))
    return job.folder


def renamed(folder, change):
    """The robot, with its policy's source changed, or with None left out."""
    copy = shutil.copytree(folder, folder.with_name("copy"), dirs_exist_ok=True)
    model = onnx.load(copy / "policy.onnx")
    named = json.loads(next(each.value for each in model.metadata_props if each.key == KEY))
    onnx.helper.set_model_props(model, {} if change is None else {KEY: json.dumps(named | change)})
    onnx.save(model, copy / "policy.onnx")
    return load_robot(copy)


def test_the_inverse_model_does_not_carry_the_load_a_second_time(tmp_path, loaded, without_network):
    make_job(tmp_path, "correct", logs=[lift_log(*LOADED.effects)]).parts[0].prepare()
    scored, model = (load_robot(LIFT), LOADED, (1, 7.5)), tmp_path / "run/model"
    alone = mean_return(load_robot(loaded), *scored)
    assert mean_return(load_robot(loaded), *scored, model) > 1.05 * alone  # they are costs
    assert mean_return(renamed(loaded, None), *scored, model) < 1.15 * alone


@pytest.mark.parametrize(
    ("origin", "shown"),
    [
        ("recipe", "on|backing"),
        ("fitted", "off: .* trained model"),
        ("robot", "off: .* the robot itself"),
    ],
)
def test_an_untrained_model_leaves_alone_what_has_learned_from_the_robot(loaded, origin, shown):
    with closing(InProcessRig(renamed(loaded, {"origin": origin}), LOADED)) as rig:
        list(islice(rig.steps(EpisodePlan()), 10))
    board, why = Dashboard(""), {"uncorrected": rig.planner.uncorrected}
    board.on_report("/inverse_dynamics", NodeReport(0.0, 0, "", rig.controller.status()))
    board.on_report("/policy", NodeReport(0.0, 0, "", why))
    assert re.match(shown, board.summary(0.0)["adaptation"])


def test_the_source_has_the_middle_of_the_loads_and_no_more_friction_or_delay_than_need_be(
    tmp_path,
):
    ranges = {"payload": [0, 3], "motor_gain": [0.6, 0.8], "lag": [0.01, 0.03], "delay": [0, 0.1]}
    job = make_job(tmp_path, ranges=ranges | {"position_noise": [0.1, 0.2], "dry_friction": [0, 1]})
    source = source_of(job)
    assert (source.body.loads[0].mass, source.gain, source.delay) == (1.5, [0.7], 0.02)
    assert source.body.dry_friction is None
    job.simulator = replace(job.simulator, groundings=(Grounding(),))
    assert source_of(job).origin == "robot"


def test_simulate_gives_the_reward_that_a_policy_earns_at_its_task(loaded):
    robot, plan = load_robot(loaded), EpisodePlan(2, 5.0, layers=DIRECT)
    earned = mean_return(robot, load_robot(LIFT), LOADED, (1, 5.0)) / 125
    assert simulate(robot, LOADED, plan).reward == pytest.approx(earned, rel=0.05)


class Hopping(Actor):
    """The shipped Hopper's policy, with so many times its torque."""

    def __init__(self, factor):
        super().__init__()
        hopper = load_robot("hopper")
        self.network, self.factor = OnnxPolicy(hopper.path.parent / hopper.spec.policy.file), factor

    def forward(self, seen, memory):
        actions = np.clip([self.network(row) for row in seen.numpy()], -1.0, 1.0)
        return torch.as_tensor(self.factor * actions), memory


@pytest.mark.parametrize(("factor", "gain"), [(1.0, None), (0.7, [1.5] * 3)])
def test_a_walker_keeps_its_description_unless_it_falls_more_there(
    tmp_path, monkeypatch, factor, gain
):
    monkeypatch.setattr(named_source, "_EPISODES", 2)
    job = make_job(tmp_path, robot="hopper", ranges={"motor_gain": [1, 2]})
    assert source_of(job, Hopping(factor)).gain == gain


def test_a_walkers_command_is_left_alone_on_the_motors_that_it_was_trained_for(tmp_path):
    hopper, gain, lag = load_robot("hopper"), 1.3, 0.02
    model = onnx.load(hopper.path.parent / hopper.spec.policy.file)
    source = SourceSpec(joints=list(hopper.joints), gain=[gain] * 3, delay=lag)
    onnx.helper.set_model_props(model, {KEY: source.model_dump_json()})
    onnx.save(model, path := tmp_path / "policy.onnx")
    changes = {
        "policy": hopper.spec.policy.model_copy(update={"file": str(path)}),
        "base": hopper.spec.base.model_copy(update={"state": "odom"}),
    }
    robot = Robot(hopper.spec.model_copy(update=changes), hopper.description, hopper.path)
    known = replace(Model.untrained(robot), timing=Timing(lag=lag))
    known.values[0] = np.log(gain)
    gap = Gap(effects=[fx.MotorGain(gain=gain), fx.Lag(time_constant=lag)])
    with closing(InProcessRig(robot, gap)) as rig, closing(make_controller(robot, known)) as ours:
        for step in islice(rig.steps(EpisodePlan(layers=DIRECT)), 20):
            ours.on_step(step)
        desired = replace(rig.planner.desire(step.measurement), layers=Layers(backoff=False))
        assert ours.propose(desired).command == pytest.approx(desired.action, abs=0.1)


def test_a_policy_sees_the_robot_as_late_as_it_did_in_training():
    with closing(make_engine("mujoco", load_robot(LIFT))) as engine:
        source = Source(engine, SourceSpec(joints=["slide"], delay=0.06))
    measured, predicted = State(np.zeros(1), np.zeros(1)), State(np.ones(1), np.ones(1))
    seen = [source.seen(measured, predicted, ahead).position[0] for ahead in (0.04, 0.08)]
    assert seen == [0.0, 0.25]
    assert source.seen(measured, predicted, 0.04, lag=0.04).position[0] == pytest.approx(0.5)


@pytest.mark.parametrize("kind", ["effort", "position"])
def test_a_stored_description_moves_as_the_arm_that_it_was_made_from(kind):
    arm = load_robot("iiwa")
    gains = {"stiffness": 400.0, "damping": 20.0} if kind == "position" else {}
    joints = [each.model_copy(update=gains | {"rotor_inertia": 0.3}) for each in arm.spec.joints]
    changes = {
        "command": arm.spec.command.model_copy(update={"kind": kind}),
        "mounting": arm.spec.mounting.model_copy(update={"rpy": (0.6, 0.0, 0.0)}),
        "simulation": arm.spec.simulation.model_copy(update={"engine": "mujoco"}),
        "joints": joints,
    }
    given = Robot(arm.spec.model_copy(update=changes), arm.description, arm.path)
    changes["joints"] = [each.model_copy(update={"rotor_inertia": 0.9}) for each in joints]
    heavy = Robot(arm.spec.model_copy(update=changes), arm.description, arm.path)
    spec = SourceSpec(joints=list(arm.joints), description=StoredDescription.of(heavy))
    start = State(arm.home + 0.3, np.full(7, 0.5))
    action = given.servo.command(given.dynamics.gravity(start.position) + 15.0, start)
    with (
        closing(make_engine("mujoco", given)) as ours,
        closing(make_engine("mujoco", heavy)) as its,
    ):
        source = Source(ours, SourceSpec.model_validate_json(spec.model_dump_json()))
        end = source.step(start, action, 1.0)
        np.testing.assert_allclose(end.velocity, Source(its).step(start, action, 1.0).velocity)
        plain, matched = (
            np.abs(Source(ours).step(start, each, 1.0).velocity - end.velocity).max()
            for each in (action, source.as_described(action, start, end))
        )
    assert matched < 0.1 * plain


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"joints": ["elbow"]}, "trained for the joints elbow"),
        ({"gain": [1, 1]}, "wrong length"),
        ({"delay": -1}, "delay"),
        ({"format_version": 99}, "upgrade"),
    ],
)
def test_a_source_that_does_not_fit_is_refused(loaded, change, cause):
    with pytest.raises(InputError, match=cause):
        LearnedPolicy(renamed(loaded, change))
