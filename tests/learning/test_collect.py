import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nextstate.control.model_files import load_model
from nextstate.core.errors import InputError
from nextstate.core.ticks import DIRECT, Outcome
from nextstate.learning import collect
from nextstate.learning.collect import Collector, CollectSettings
from nextstate.learning.fit import fit_model
from nextstate.learning.journal import Journal
from nextstate.logs.reading import read_log
from nextstate.policy.motion.path import Points
from nextstate.policy.motion.planning import TrajectoryPlanner
from nextstate.policy.motion.replay import replay_time, save_path
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sysid.audit.auditing import refuse_wrong_segments

GAP = Gap(
    effects=[
        fx.Payload(mass=2.0),
        fx.Friction(dry=0.5),
        fx.Delay(seconds=0.02),
        fx.SensorNoise(velocity=5e-3),
    ]
)


@pytest.fixture(scope="module", autouse=True)
def only_the_rounds():
    """These tests spare themselves the audit, the network and the simulated trial."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(collect, "refuse_wrong_segments", lambda *_: None)
        patch.setattr(
            collect, "train_and_try", lambda robot, data, *_: (fit_model(robot, data), {})
        )
        yield


@pytest.fixture
def rig(iiwa):
    with closing(InProcessRig(iiwa, GAP)) as rig:
        yield rig


@pytest.fixture(scope="module")
def first(iiwa, tmp_path_factory):
    """The journal of a first round. A test that goes on from it takes a copy."""
    with closing(InProcessRig(iiwa, GAP)) as rig:
        journal = run(rig, iiwa, tmp_path_factory.mktemp("first"), 1, episodes=2)
        assert rig.controller.model.id == load_model(journal.best_model, iiwa).id
    return journal


def run(rig, robot, folder, rounds, seed=0, episodes=1):
    with closing(Journal(folder, "iiwa")) as journal:
        settings = CollectSettings(rounds=rounds, episodes=episodes, duration=2.0, seed=seed)
        Collector(rig, robot, journal, settings, print).run()
    return journal


def test_a_worse_model_is_not_swapped_in(rig, iiwa, first, tmp_path, monkeypatch):
    shutil.copytree(first.folder, tmp_path, symlinks=True, dirs_exist_ok=True)
    good = load_model(tmp_path / "model", iiwa)
    assert first.rounds[0].accepted
    assert all("explore" in bag for bag in first.rounds[0].trained_on)

    errors = first.rounds[0].tracking_rms
    assert errors["new"] < errors["old"] < errors["direct"]

    # The first fails offline. The second predicts as well as ever, and fails only in the loop.
    for number, (bad, reason) in enumerate(
        [
            (replace(good, id="heavy", values=2 * good.values), "held-out data"),
            (replace(good, id="unsure", covariance=1e4 * good.covariance), "the trial"),
        ],
        start=2,
    ):
        monkeypatch.setattr(collect, "train_and_try", lambda *_, bad=bad: (bad, {}))
        last = run(rig, iiwa, tmp_path, number).rounds[-1]
        assert not last.accepted and reason in last.reason
        assert rig.identifier.model.id == load_model(tmp_path / "model", iiwa).id == good.id
    assert good.timing.delay * 0.01 + good.timing.lag == pytest.approx(0.02, abs=0.004)


def test_an_interrupted_collection_resumes_and_keeps_its_cut_bag(rig, iiwa, tmp_path, monkeypatch):
    tick, calls = rig.tick, iter(range(350))

    def tick_until_interrupted():
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return tick()

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rig, "tick", tick_until_interrupted)
        run(rig, iiwa, tmp_path, 1, episodes=2)
    before = {path: path.read_bytes() for path in tmp_path.glob("bags/*/*")}
    (record,) = run(rig, iiwa, tmp_path, 1, episodes=2).rounds
    names = ["round01_explore1", "round01_explore2", "round01_explore2_attempt2"]
    assert record.trained_on == [f"bags/{name}" for name in names]
    assert record.robot_seconds == pytest.approx(5 * 2.0 + 1.5, abs=0.1)
    assert before and all(path.read_bytes() == content for path, content in before.items())


def test_a_folder_in_other_use_is_refused(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("keep")
    with pytest.raises(InputError, match="already exists"):
        Journal(tmp_path / "mine", "iiwa")
    with closing(Journal(tmp_path / "new", "iiwa")):
        with pytest.raises(InputError, match="another collect"):
            Journal(tmp_path / "new", "iiwa")
        with pytest.raises(InputError, match="is of 'iiwa', not 'ur5e'"):
            Journal(tmp_path / "new", "ur5e")


def test_a_simulations_collection_does_not_resume_on_hardware(rig, iiwa, tmp_path):
    run(rig, iiwa, tmp_path, 0)
    rig.resettable = False
    with pytest.raises(InputError, match="made on a simulation"):
        run(rig, iiwa, tmp_path, 1)
    assert not (tmp_path / "bags").exists()


def test_hardware_does_not_set_off_again_after_a_stray(iiwa, tmp_path):
    adaptation = iiwa.spec.adaptation.model_copy(update={"stray_limit": 0.1})
    robot = Robot(
        iiwa.spec.model_copy(update={"adaptation": adaptation}), iiwa.description, iiwa.path
    )
    with closing(InProcessRig(robot, GAP)) as rig, pytest.raises(InputError, match="strayed"):
        rig.resettable = False
        run(rig, robot, tmp_path, 1)
    assert [bag.name for bag in tmp_path.glob("bags/*")] == ["round01_explore1"]


@pytest.mark.parametrize("has_incumbent", [False, True])
def test_no_model_stays_the_best_that_loses_to_direct(rig, iiwa, first, tmp_path, has_incumbent):
    rounds = 1 + has_incumbent
    if has_incumbent:
        shutil.copytree(first.folder, tmp_path, symlinks=True, dirs_exist_ok=True)
    run_episode = rig.run_episode

    def with_a_perfect_direct(plan, bag):
        episode = run_episode(plan, bag)
        log = replace(episode.log, position=episode.log.reference)
        return replace(episode, log=log) if plan.layers == DIRECT else episode

    rig.run_episode = with_a_perfect_direct
    assert "Direct did best" in run(rig, iiwa, tmp_path, rounds).rounds[-1].reason
    assert not load_model(tmp_path / "model", iiwa).layers and not rig.controller.model.layers


@pytest.mark.parametrize("strays", [False, True])
def test_hardware_runs_direct_slowly_and_goes_on_if_that_goes_badly(rig, iiwa, tmp_path, strays):
    rig.resettable, run_episode, plans = False, rig.run_episode, []

    def noted(plan, bag):
        plans.append(plan)
        episode = run_episode(replace(plan, stop_on_stray=False), bag)
        is_stopped = strays and plan.layers == DIRECT
        return replace(episode, outcome=Outcome.STRAYED) if is_stopped else episode

    rig.run_episode = noted
    assert run(rig, iiwa, tmp_path, 1).rounds[0].accepted
    (direct,) = (plan for plan in plans if plan.layers == DIRECT)
    assert direct.speed < 1 and direct.stop_on_stray and direct.seed == plans[-1].seed


def test_bags_that_contradict_the_robot_file_make_no_model(rig, iiwa, tmp_path, monkeypatch):
    read_log = collect.read_log

    def mirrored(bag, robot):
        log = read_log(bag, robot)
        return replace(log, command=log.command * [1, -1, 1, 1, 1, 1, 1])

    monkeypatch.setattr(collect, "read_log", mirrored)
    monkeypatch.setattr(collect, "refuse_wrong_segments", refuse_wrong_segments)
    with pytest.raises(InputError, match=iiwa.joints[1]):
        run(rig, iiwa, tmp_path, 1)
    assert not (tmp_path / "models").exists()


def test_a_check_is_run_again_if_the_trial_would_differ_from_it(rig, iiwa, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(collect, "train_and_try", lambda *_: 1 / 0)
        run(rig, iiwa, tmp_path, 1)
    journal = run(rig, iiwa, tmp_path, 1, seed=7)
    assert journal.episodes["round01_check"].bag.endswith("attempt2")
    assert journal.episodes["round01_explore1"].bag.endswith("explore1")


def test_it_explores_along_a_user_s_path_and_has_the_graph_s_model_to_beat(
    rig, iiwa, first, tmp_path
):
    rig.start_model = first.best_model
    poses = iiwa.home + np.outer([0.1, 0.5, 0.2], np.ones(7))
    path = TrajectoryPlanner(iiwa).checked(Points(np.arange(3.0), poses))
    save_path(path, file := tmp_path / "path.npz")
    settings = CollectSettings(1, 1, 2.0, path=(file, replay_time(iiwa, path)))
    with closing(Journal(tmp_path / "second", "iiwa")) as journal:
        Collector(rig, iiwa, journal, settings, print).run()
    wanted = read_log(tmp_path / "second/bags/round01_explore1", iiwa).reference
    assert np.nanmax(wanted, axis=0) == pytest.approx(poses[1], abs=0.02)
    assert wanted[-1] == pytest.approx(poses[2], abs=1e-3)
    errors = first.rounds[0].tracking_rms
    assert journal.rounds[0].tracking_rms["old"] < (errors["old"] + errors["new"]) / 2
