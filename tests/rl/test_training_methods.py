"""Each method's own mechanism."""

from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from rl_tools import LIFT, lift_log, make_job, mean_reward, witnessed

from nextstate.core.errors import InputError
from nextstate.core.ticks import Outcome
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.rl.actors import Acting, as_tensor
from nextstate.rl.methods.adaptation import privileged
from nextstate.rl.methods.epopt import worst_tail
from nextstate.rl.part import Method, Part
from nextstate.rl.ranges import Box
from nextstate.rl.recipe import load_recipe
from nextstate.rl.replay import ReplayWindows, replay
from nextstate.rl.trainer import train
from nextstate.rl.world import Finished
from nextstate.robot.robot import load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.training.scoring import mean_return

PAYLOAD = {"payload": [0, 2]}
PRIOR = {"payload": [0, 2], "delay": [0, 0.08], "position_noise": [0, 0.01]}
LOADED = (fx.Payload(mass=1.3), fx.Delay(seconds=0.05))
CABLE = fx.Cable(radius=1.0, stiffness=12.0)


def exported_and_own(witness, ticks=6):
    """The actions of the file and of the actor, for the same observations."""
    network, acting = OnnxPolicy(witness.job.folder / "policy.onnx"), Acting(witness.actor, 1)
    seen = np.random.default_rng(0).normal(size=(ticks, 3))
    own = [acting(each[None], np.array([False]))[0] for each in seen]
    return np.array([network(each) for each in seen]), np.array(own)


def miss_on_a_new_log(job, *effects):
    """The velocity error 0.2 s ahead, once the parts have prepared the simulator."""
    for part in job.parts:
        part.prepare()
    fresh = make_job(job.folder, logs=[lift_log(*effects, seconds=4.0, seed=1)])
    windows = ReplayWindows.cut(fresh.segments, job.robot.period, 5, 12)
    return np.abs(replay(job, windows, (), np.zeros((1, 0))) - windows.real)[..., -1, 1].mean()


def test_a_recurrent_policy_carries_its_state_into_the_export(tmp_path):
    witness = witnessed(make_job(tmp_path, {"kind": "recurrent", "size": 8}, rollouts=1))
    np.testing.assert_allclose(*exported_and_own(witness), atol=1e-5)
    network, seen = OnnxPolicy(tmp_path / "run/policy.onnx"), np.ones(3)
    first, second = network(seen), network(seen)
    assert abs(first - second) > 1e-5
    normalised = witness.learner.environment.normalize_obs(seen[None])
    library = witness.learner.ppo.predict(normalised, deterministic=True)[0]
    assert first == pytest.approx(library[0], abs=1e-5)


@pytest.mark.parametrize(("bar", "reached"), [(-1e9, 2.0), (0.0, 0.0)])
def test_ranges_widen_only_while_the_policy_copes(tmp_path, bar, reached):
    adr = {"kind": "adr", "widen_above": bar, "trials": 1, "step": 0.5}
    witness = witnessed(make_job(tmp_path, adr, ranges=PAYLOAD, ppo={"epochs": 1}, rollouts=9))
    assert witness.summary["ranges"] == {"payload": [0.0, reached]}
    assert (witness.learner.world.fleet.values.max() > 1.0) == (reached > 0)


def test_a_range_narrows_again_where_the_policy_fails(tmp_path):
    adr = {"kind": "adr", "widen_above": 5, "narrow_below": 1, "trials": 2, "step": 0.25}
    job = make_job(tmp_path, adr, ranges=PAYLOAD)
    with closing(job.new_world(1, 0)) as world:
        part, learner, reached = job.parts[0], SimpleNamespace(world=world), []
        part.attach(learner)
        for earned in (9.0, 9.0, 3.0, 0.0):
            world.finished = [Finished(0, earned, False, part.ends[1].copy())] * 2
            part.after_step(learner, np.zeros(1))
            reached.append(part.ends[1, 0])
    assert reached == [0.5, 1.0, 1.0, 0.5]


def test_epopt_learns_from_the_worst_episodes_alone(tmp_path):
    epopt = {"kind": "epopt", "tail": 0.2, "warm_up": 0.5}
    witness = witnessed(make_job(tmp_path, epopt, ranges=PAYLOAD))
    used = witness.advantages != 0
    assert used.mean() == pytest.approx(0.2, abs=0.03)
    assert witness.returns[used].mean() < np.quantile(witness.returns, 0.2)
    # One robot, whose second episode is the worse although the first holds the worst tick.
    returns, starts = np.array([[9, -5, 9, 1, 1, 1], [0, 0, 0, 1, 0, 0]])[..., None]
    assert worst_tail(returns, starts, 0.4).ravel().tolist() == [False] * 3 + [True] * 3


class Freezing(Part):
    """A policy that went on learning would lean against the adversary."""

    def before_update(self, learner, buffer):
        buffer.advantages[:] = 0.0


def test_the_adversary_lowers_the_return_more_than_random_pushes(tmp_path, nominal):
    methods = ("fine_tune", {"kind": "rarl", "strength": 0.15})
    job = make_job(tmp_path, *methods, robot=nominal.summary["robot"], rollouts=8)
    job.parts.append(Freezing(Method(kind="freezing"), job))
    witness, rng = witnessed(job), np.random.default_rng(0)
    adversary, environment = job.parts[0].adversary, witness.learner.environment
    assert 5.0 < np.abs(witness.learner.world.efforts).max() <= 22.5

    def aim(world):
        seen = environment.normalize_obs(world.observation)
        world.efforts = 22.5 * adversary.predict(seen, deterministic=True)[0]

    def flail(world):
        aim(world)
        world.efforts *= rng.choice([-1.0, 1.0], world.efforts.shape)

    aimed, blind = (mean_reward(job, witness.actor, push) for push in (aim, flail))
    assert aimed < 1.04 * min(blind, mean_reward(job, witness.actor))


@pytest.mark.parametrize("method", [{"kind": "simopt", "rounds": 6, "samples": 32}, "bayessim"])
def test_ranges_from_a_log_close_in_on_the_truth_and_a_recipe_can_use_them(tmp_path, method):
    torch.manual_seed(0)
    job = make_job(tmp_path, method, logs=[lift_log(*LOADED)], ranges=PRIOR)
    job.parts[0].prepare()
    (tmp_path / "next.yaml").write_text("ranges: run/ranges.yaml")
    found = load_recipe(tmp_path / "next.yaml")[0].ranges
    assert Box.of(found.given()).ends() == job.box.ends()
    assert 0.9 < found.payload[0] < 1.3 < found.payload[1] < 1.7
    assert 0.025 < found.delay[0] < 0.05 < found.delay[1] < 0.075
    assert found.position_noise == (0, 0.01)


def test_the_identified_simulator_predicts_the_robot(tmp_path):
    job = make_job(tmp_path, "identified", logs=[lift_log(*LOADED)])
    described = miss_on_a_new_log(make_job(tmp_path), *LOADED)
    assert miss_on_a_new_log(job, *LOADED) < 0.1 * described
    assert job.simulator.delay + job.simulator.lag == pytest.approx(0.05, abs=0.012)


@pytest.mark.parametrize("method", ["gat", "twin"])
def test_a_grounded_simulator_learns_what_no_parameter_expresses(tmp_path, method):
    torch.manual_seed(0)
    job = make_job(tmp_path, method, logs=[lift_log(CABLE)])
    assert miss_on_a_new_log(job, CABLE) < 0.4 * miss_on_a_new_log(make_job(tmp_path), CABLE)


@pytest.mark.parametrize("kind", ["up_osi", "rma", "teacher_student"])
def test_a_student_follows_a_change_of_load_within_a_second(tmp_path, kind):
    method = {"kind": kind, "share": 0.3}
    job = make_job(tmp_path, method, ranges=PAYLOAD, rollouts=16, ppo={"epochs": 4})
    witness = witnessed(job)
    student = witness.actor
    np.testing.assert_allclose(*exported_and_own(witness), atol=1e-4)
    with closing(job.new_world(16, 9)) as world:
        world.draw = lambda count: np.full((count, 1), 0.2)
        world.reset()
        acting = Acting(student, world.size)
        for tick in range(55):
            if tick == 30:
                world.fleet.configure(world.fleet.everyone, np.full((16, 1), 1.8))
            world.step(acting(world.observation, world.restarted))
        inferred = student.estimator(student.history(as_tensor(world.observation), acting.memory))
        told = student.label(as_tensor(privileged(world)))
        world.fleet.values[:] = 0.2
        stale = student.label(as_tensor(privileged(world)))
    assert (inferred - told).abs().mean() < 0.4 * (stale - told).abs().mean()


def test_a_residual_stays_within_its_bound_of_the_frozen_policy(tmp_path, nominal):
    residual = {"kind": "residual", "bound": 0.2}
    fields = {
        "robot": nominal.summary["robot"],
        "ranges": {"payload": [2, 2]},
        "rollouts": 4,
        "ppo": {"noise": 0.5},
    }
    train(make_job(tmp_path, residual, **fields))
    both, frozen = (
        OnnxPolicy(job / "policy.onnx") for job in (tmp_path / "run", nominal.job.folder)
    )
    seen = np.random.default_rng(0).normal(size=(50, 3))
    added = np.array([both(each) - np.clip(frozen(each), -1, 1) for each in seen])
    assert np.abs(added).max() <= 0.2 + 1e-6
    assert added.mean() > 0.01  # it has learned to carry the load


def test_a_residual_keeps_the_state_of_a_recurrent_policy(tmp_path):
    first = train(make_job(tmp_path / "a", {"kind": "recurrent", "size": 4}, rollouts=1))
    residual = {"kind": "residual", "bound": 1e-9}
    train(make_job(tmp_path / "b", residual, robot=first["robot"], rollouts=1))
    old, new = (OnnxPolicy(tmp_path / name / "run/policy.onnx") for name in "ab")
    for _ in range(3):
        assert new(np.ones(3)) == pytest.approx(old(np.ones(3)), abs=1e-7)


@pytest.mark.parametrize("layers", [[32, 32], [24]])
def test_fine_tuning_copies_or_imitates_a_policy_that_has_no_checkpoint(tmp_path, nominal, layers):
    (tmp_path / "policy.onnx").write_bytes((nominal.job.folder / "policy.onnx").read_bytes())
    (tmp_path / "lift.urdf").write_text(LIFT.with_suffix(".urdf").read_text())
    (tmp_path / "lift.yaml").write_text(LIFT.read_text())
    job = make_job(
        tmp_path, "fine_tune", robot=tmp_path / "lift.yaml", rollouts=5, ppo={"layers": layers}
    )
    summary = train(job)
    assert ("imitation_error" in summary) == (layers == [24])
    assert summary["return"] == pytest.approx(nominal.summary["return"], rel=0.2)


def test_learning_on_the_robot_gains_on_its_gap(tmp_path, nominal):
    gap, robot = Gap(effects=[fx.Payload(mass=1.5)]), load_robot(nominal.summary["robot"])
    on_robot = {"kind": "on_robot", "rounds": 6, "duration": 7.5, "noise": 0.1}
    job = make_job(tmp_path, "fine_tune", on_robot, robot=robot.path, rollouts=0)
    job.connect = lambda: InProcessRig(robot, gap)
    summary = train(job)
    assert (summary["simulator_steps"], summary["on_robot"]["kept"]) == (0, True)
    assert summary["target_samples"] == pytest.approx(14 * 190, abs=42)
    before, after = (
        mean_return(each, robot, gap, (1, 12.0)) for each in (robot, load_robot(summary["robot"]))
    )
    assert after > 0.95 * before
    assert LearnedPolicy(load_robot(summary["robot"])).source.origin == "robot"


class StoppedInTheSecondTrial(InProcessRig):
    def run_episode(self, plan, bag):
        if not bag.name.startswith("trial_"):
            return super().run_episode(plan, bag)
        episode = super().run_episode(replace(plan, duration=0.4), bag)
        return replace(episode, outcome=Outcome.INTERRUPTED)


def test_a_trial_that_is_stopped_before_its_cost_mounts_is_not_kept(tmp_path, nominal):
    (tmp_path / "cost.py").write_text("def cost(tick):\n    return -tick.goal.time\n")
    robot, on_robot = load_robot(nominal.summary["robot"]), {"kind": "on_robot", "rounds": 1}
    fields = {"robot": robot.path, "rollouts": 0, "reward": {"function": "cost.py:cost"}}
    job = make_job(tmp_path, "fine_tune", on_robot | {"duration": 2}, **fields)
    job.connect = lambda: StoppedInTheSecondTrial(robot, Gap())
    trials = train(job)["on_robot"]
    assert trials["after"] > trials["before"]
    assert not trials["kept"]


def test_rounds_on_the_robot_start_over_only_for_a_policy_that_has_trained_on(tmp_path, nominal):
    robot = load_robot(nominal.summary["robot"])

    def explored_after(rollouts):
        on_robot = {"kind": "on_robot", "rounds": 1, "duration": 1}
        job = make_job(tmp_path, "residual", on_robot, robot=robot.path, rollouts=rollouts)
        job.connect = lambda: InProcessRig(robot, Gap())
        train(job)
        return len(list(job.folder.glob("bags/round*.onnx")))

    assert [explored_after(rollouts) for rollouts in (1, 1, 2)] == [2, 2, 4]


def test_a_residual_is_not_resumed_on_another_policy(tmp_path, nominal):
    first = train(make_job(tmp_path / "a", rollouts=1))
    train(make_job(tmp_path / "b", "residual", robot=first["robot"], rollouts=1))
    (tmp_path / "a/run/policy.onnx").write_bytes((nominal.job.folder / "policy.onnx").read_bytes())
    with pytest.raises(InputError, match="another policy"):
        train(make_job(tmp_path / "b", "residual", robot=first["robot"]))
