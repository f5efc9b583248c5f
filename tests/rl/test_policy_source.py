"""A policy names the simulator that it was trained in, and that one becomes its source."""

import json
import shutil
from contextlib import closing
from dataclasses import replace
from itertools import islice

import numpy as np
import onnx
import pytest
from rl_tools import LIFT, Servoing, lift_log, make_job

from nextstate.core.errors import InputError
from nextstate.core.ticks import EpisodePlan, State
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.policy.learned.source_spec import KEY, SourceSpec, StoredDescription
from nextstate.policy.source import Source
from nextstate.rl.export import export
from nextstate.rl.named_source import source_of
from nextstate.rl.robot_files import robot_file_text
from nextstate.rl.run_folder import write_bytes
from nextstate.rl.simulation.simulator import Grounding
from nextstate.robot.robot import Robot, load_robot
from nextstate.runtime.in_process import InProcessRig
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


@pytest.mark.parametrize(("origin", "corrects"), [("recipe", 1), ("fitted", 0), ("robot", 0)])
def test_an_untrained_model_leaves_alone_what_has_learned_from_the_robot(loaded, origin, corrects):
    with closing(InProcessRig(renamed(loaded, {"origin": origin}), LOADED)) as rig:
        list(islice(rig.steps(EpisodePlan()), 10))
    assert (rig.controller.status()["adaptation"] != "off") == corrects


def test_the_source_is_the_description_where_the_ranges_hold_it_and_else_their_middle(tmp_path):
    ranges = {"payload": [0, 3], "motor_gain": [0.6, 0.8], "lag": [0.01, 0.03]}
    job = make_job(tmp_path, ranges=ranges | {"position_noise": [0.1, 0.2]})
    source = source_of(job)
    assert (source.body.loads, source.gain, source.delay) == ((), [0.7], 0.02)
    job.simulator = replace(job.simulator, groundings=(Grounding(),))
    assert source_of(job).origin == "robot"


def test_a_policy_sees_the_robot_as_late_as_it_did_in_training():
    with closing(make_engine("mujoco", load_robot(LIFT))) as engine:
        source = Source(engine, SourceSpec(joints=["slide"], delay=0.06))
    measured, predicted = State(np.zeros(1), np.zeros(1)), State(np.ones(1), np.ones(1))
    seen = [source.seen(measured, predicted, ahead).position[0] for ahead in (0.04, 0.08)]
    assert seen == [0.0, 0.25]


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
