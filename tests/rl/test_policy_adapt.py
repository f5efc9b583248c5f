"""``policy adapt``: every method through the trainer and the loop, and what is kept."""

import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from rl_tools import LIFT, lift_log, make_job, witnessed

from nextstate.core.errors import InputError
from nextstate.core.ticks import Outcome
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.rl import stand_in
from nextstate.rl.actors import Acting
from nextstate.rl.adapting import Adaptation, Schedule
from nextstate.rl.adaptive import off_policy
from nextstate.rl.adaptive.episodes import logged_episodes
from nextstate.rl.methods import meta_dynamics, offline_to_online, pearl
from nextstate.rl.trainer import check, train
from nextstate.rl.visit import Trial, Visit
from nextstate.robot.robot import load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap

LOAD, BRIEF = fx.Payload(mass=1.0), Schedule(seconds=2.0, episode=1.0)
HEAVY = fx.Payload(mass=2.0)  # beyond the middle of the ranges, so the inverse model has work
SMALL = {"ranges": {"payload": [0, 2]}, "ppo": {"layers": [2], "epochs": 1}}
METHODS = ["maml", "pearl", "progressive", "offline_to_online"]


def short(folder, method, **fields):
    """The lift, with episodes of ten ticks."""
    text = LIFT.read_text().replace("duration: 2.5", "duration: 0.4")
    (folder / "lift.yaml").write_text(text.replace("lift.urdf", str(LIFT.with_suffix(".urdf"))))
    return make_job(folder, method, robot=folder / "lift.yaml", rollouts=3, **SMALL | fields)


@pytest.mark.parametrize("method", [*METHODS, {"kind": "meta_dynamics", "horizon": 2}], ids=str)
def test_a_method_exports_and_learns_behind_the_monitor(tmp_path, monkeypatch, method):
    for module in (pearl, meta_dynamics, offline_to_online):
        monkeypatch.setattr(module, "_STEPS_PER_UPDATE", 100)
    for module in (off_policy, meta_dynamics):
        monkeypatch.setattr(module, "_ROBOT_UPDATES", 6)
    witness = witnessed(short(tmp_path, method))
    network, acting = OnnxPolicy(tmp_path / "run/policy.onnx"), Acting(witness.actor, 1)
    for seen in np.random.default_rng(0).normal(size=(6, 3)):
        assert network(seen) == pytest.approx(acting(seen[None], np.array([False]))[0], abs=1e-3)
    robot = load_robot(tmp_path / "run")
    with closing(InProcessRig(robot, Gap(effects=[LOAD]))) as rig:
        summary = Adaptation(robot, tmp_path / "adapted", direct=True).on_robot(rig, BRIEF)
    assert summary["after"] != summary["before"]
    assert summary["target_samples"] == pytest.approx(150, abs=12)
    Adaptation(load_robot(tmp_path / "adapted"), tmp_path / "again")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The folder of a PD law that expects no load."""
    job = short(tmp_path_factory.mktemp("servo"), "progressive")
    part = job.parts[0]

    def pretrain(agent, practice, report):
        hidden, _, output = agent.base.requires_grad_(False)
        agent.normaliser.mean[:], agent.normaliser.scale[:] = 0.0, 1.0
        hidden.weight[0, 0], hidden.weight[0, 1], hidden.weight[0, 2] = 0.03, 0.0, -0.012
        hidden.bias[0], output.weight[0, 0], output.weight[0, 1], output.bias[0] = 0.3, 10, 0, -3

    part.pretrain = pretrain
    train(job)
    path = job.folder / "robot.yaml"
    path.write_text(path.read_text().replace("duration: 0.4", "duration: 2.5"))
    return job.folder


def biased(run, folder, bias, logs=(), direct=True):
    """All that it learns is to add so much to its action."""
    adaptation = Adaptation(load_robot(run), folder, logs, direct=direct)
    adaptation.agent.on_policy = False
    adaptation.agent.learn = lambda episodes: adaptation.agent.later[-1][-1].bias.data.fill_(bias)
    return adaptation


def is_unchanged(run, folder):
    return (folder / "policy.onnx").read_bytes() == (run / "policy.onnx").read_bytes()


@pytest.mark.parametrize(("bias", "kept"), [(0.1, True), (-0.1, False)])
def test_on_the_robot_only_what_wins_its_trial_is_kept(tmp_path, run, bias, kept):
    with closing(InProcessRig(load_robot(run), Gap(effects=[LOAD]))) as rig:
        assert biased(run, tmp_path, bias).on_robot(rig, BRIEF)["kept"] == kept
    assert is_unchanged(run, tmp_path) != kept
    assert LearnedPolicy(load_robot(tmp_path)).source.origin == ("robot" if kept else "recipe")


def test_a_gain_that_the_inverse_model_already_exceeds_is_not_kept(tmp_path, run):
    with closing(InProcessRig(load_robot(run), Gap(effects=[HEAVY]))) as rig:
        summary = biased(run, tmp_path, 0.003, direct=False).on_robot(rig, Schedule(2.0, 4.0))
    assert summary["before"] < summary["after"] < summary["with_inverse_model"]["before"]
    assert "--direct" in summary["reason"] and is_unchanged(run, tmp_path)
    with closing(InProcessRig(load_robot(run), Gap(effects=[LOAD]))) as rig:
        summary = biased(run, tmp_path / "again", 0.1, direct=False).on_robot(rig, BRIEF)
    assert summary["kept"] and "with_inverse_model" in summary


def test_logs_of_a_floating_base_are_refused_unless_it_runs_direct(tmp_path, run):
    adaptation = biased(run, tmp_path, 0.1, direct=False)
    adaptation.job.robot = load_robot("hopper")
    with pytest.raises(InputError, match="add --direct"):
        adaptation.from_logs()


class Stopping(InProcessRig):
    """The monitor ends the episodes whose names start so."""

    stopped = ()

    def run_episode(self, plan, bag):
        if not bag.name.startswith(self.stopped):
            return super().run_episode(plan, bag)
        episode = super().run_episode(replace(plan, duration=0.8 if "2" in bag.name else 1.6), bag)
        return replace(episode, outcome=Outcome.INTERRUPTED)


@pytest.mark.parametrize(
    ("stopped", "despite", "stops", "reason"),
    [
        ("trial", False, 1, "even without noise"),
        ("round", False, 2, "both episodes of round 1"),
        ("trial", True, 2, "ended its trial"),
    ],
)
def test_a_policy_that_is_stopped_is_neither_explored_nor_kept(
    tmp_path, run, stopped, despite, stops, reason
):
    adaptation, said = biased(run, tmp_path, 0.1), []
    adaptation.job.progress = said.append
    with closing(Stopping(load_robot(run), Gap(effects=[LOAD]))) as rig:
        rig.stopped = stopped
        summary = adaptation.on_robot(rig, replace(BRIEF, despite_stops=despite))
    assert reason in summary["reason"]
    assert summary["stopped_episodes"] == sum("was stopped" in line for line in said) == stops
    assert is_unchanged(run, tmp_path)


def test_a_trial_that_runs_to_its_end_beats_one_that_was_stopped_whatever_they_earn():
    assert Trial(-1.0, True).beats(Trial(-0.1, False))
    assert not Trial(-0.1, False).beats(Trial(-1.0, False))


def test_from_logs_only_what_a_sound_simulator_prefers_is_kept(tmp_path, run, monkeypatch):
    log, fit, fitted = lift_log(HEAVY), stand_in.stand_in, []

    def once(*arguments):
        fitted.append(fitted[0] if fitted else fit(*arguments))
        return fitted[0]

    monkeypatch.setattr(stand_in, "stand_in", once)
    assert biased(run, tmp_path / "better", 0.1, [log]).from_logs()["reason"] is None
    assert "was worse" in biased(run, tmp_path / "worse", -0.1, [log]).from_logs()["reason"]
    slight = biased(run, tmp_path / "slight", 0.003, [log], direct=False).from_logs()
    assert "under the inverse model" in slight["reason"]
    with closing(InProcessRig(load_robot(run), Gap(effects=[HEAVY]))) as rig:
        real = Visit(fitted[0], rig, lambda ticks: None, "").trial(run / "policy.onnx", 30.0)
    assert slight["with_inverse_model"]["before"] == pytest.approx(real.reward, rel=0.03)
    other = lift_log(fx.Payload(mass=0.2), fx.Delay(seconds=0.08), seconds=6.0)
    assert "cannot judge" in biased(run, tmp_path / "unsound", 0.1, [other]).from_logs()["reason"]
    assert is_unchanged(run, tmp_path / "worse")
    assert is_unchanged(run, tmp_path / "unsound")


def test_a_log_becomes_what_the_policy_would_have_seen_done_and_earned(tmp_path):
    job = make_job(tmp_path, logs=[log := lift_log(seconds=4.0)])
    episodes = logged_episodes(job.segments, job.robot, job.reward, np.random.default_rng(0))
    seen, actions = episodes.seen[1].numpy(), episodes.actions[1, :, 0].numpy()
    first = np.abs(log.position[:, 0] - seen[0, 1]).argmin()
    np.testing.assert_allclose(100 * actions + 9.81, log.command[first:, 0][:70], atol=1e-4)
    earned = -np.abs(seen[1:, 0]) - 0.2 * actions**2
    np.testing.assert_allclose(episodes.rewards[1], earned, atol=1e-5)
    first, second = stand_in.halves([log])
    assert first[0].time[-1] < second[0].time[0]
    with pytest.raises(InputError, match="in pieces"):
        logged_episodes([job.segments[0][:10]], job.robot, job.reward, np.random.default_rng(0))


def test_what_cannot_be_adapted_is_refused_with_its_cause(tmp_path, run):
    with pytest.raises(InputError, match="with one of maml, pearl"):
        Adaptation(load_robot("hopper"), tmp_path / "out")
    with pytest.raises(InputError, match="already exists"):
        Adaptation(load_robot(run), run)
    copy = shutil.copytree(run, run.with_name("copy"))
    (copy / "robot.yaml").write_text((run / "robot.yaml").read_text().replace("-1.2", "-1.0"))
    with pytest.raises(InputError, match="other observations, actions"):
        Adaptation(load_robot(copy), tmp_path / "out")
    (copy / "policy.onnx").write_bytes(b"another")
    with pytest.raises(InputError, match="belongs to another policy"):
        Adaptation(load_robot(copy), tmp_path / "out")
    torch.save(torch.ones(3), copy / "agent.pt")
    with pytest.raises(InputError, match="is damaged"):
        Adaptation(load_robot(copy), tmp_path / "out")
    with pytest.raises(InputError, match="its share of the steps"):
        check(make_job(tmp_path, "maml", **SMALL))
    assert not (tmp_path / "out").exists()
