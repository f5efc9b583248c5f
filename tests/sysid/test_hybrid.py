import json
import shutil
from contextlib import closing

import numpy as np
import pytest
from gap_tools import make_arm, record, run, save_table

from nextstate.core.errors import InputError
from nextstate.core.ticks import DIRECT, EpisodePlan, Outcome, State
from nextstate.learning.hybrid import training
from nextstate.learning.hybrid.fitting import _examples, fit_hybrid, is_better
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target
from nextstate.sysid.gap.engine_replay import replay_in
from nextstate.sysid.gap.hybrid.hybrid_files import Hybrid, load_hybrid, save_hybrid
from nextstate.sysid.offline.holdout import split_logs
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.results.parameter_file import save_parameters

SHAPE = {"axes": ["0 1 0"] * 2, "homes": (0.6, 0.8)}
CABLE = fx.Cable(radius=[0.04, -0.04], stiffness=500.0)


def droop(command, state):
    """A motor that loses torque at speed."""
    return command * (1 - 0.3 * np.tanh(2 * state.velocity) ** 2)


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    return make_arm(tmp_path_factory.mktemp("arm"), **SHAPE)


@pytest.fixture(scope="module", autouse=True)
def short_training():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "_STEPS", 250)
        patch.setattr("nextstate.sysid.gap.engine_replay._PHYSICS_STEPS", 4000)
        yield


@pytest.fixture(scope="module")
def folder(arm, tmp_path_factory):
    log, folder = record(arm, [CABLE], 20.0), tmp_path_factory.mktemp("twin")
    fit = fit_hybrid(arm, [log])
    save_hybrid(Hybrid.of(arm, fit.corrections, "pybullet", [log]), folder)
    return folder


@pytest.fixture(scope="module")
def unseen(arm):
    return record(arm, [CABLE], 6.0, seed=2)


def share_left(hybrid, log, engine):
    """Of the plain engine's multi-step error."""
    trials, errors = split_logs([log], hybrid.robot, "effort").fitted.at_most(20), []
    for simulator in (hybrid.make_engine(engine), make_engine(engine, hybrid.robot)):
        with closing(simulator):
            errors.append(replay_in(simulator, trials).position - trials.position)
    return np.abs(errors[0]).mean() / np.abs(errors[1]).mean()


@pytest.mark.parametrize("engine", ["pybullet", "mujoco"])
def test_the_residual_network_learns_a_cable_for_any_engine(arm, folder, unseen, engine):
    hybrid = load_hybrid(folder, arm)
    assert hybrid.corrections[0].kind == "residual"
    assert share_left(hybrid, unseen, engine) < 0.5


def test_the_actuator_network_learns_a_drooping_motor(arm, tmp_path):
    trials = split_logs([record(arm, seconds=15.0, motor=droop)], arm, "effort").fitted
    with closing(make_engine("pybullet", arm)) as engine:
        examples = _examples(engine, trials.at_most(50))
    correction = training.train_correction("actuator", *examples, arm.period, 0)
    save_hybrid(Hybrid(arm, [correction], "pybullet", {}), tmp_path)
    other = record(arm, seconds=6.0, seed=2, motor=droop)
    assert share_left(load_hybrid(tmp_path, arm), other, "pybullet") < 0.5


def test_it_keeps_an_engines_promises_and_fades_away_from_its_data(arm, folder):
    start, calls = State(arm.home, np.full(2, 0.3)), []
    with (
        closing(load_hybrid(folder, arm).make_engine()) as hybrid,
        closing(make_engine("pybullet", arm)) as plain,
    ):

        def after(engine, state):
            engine.set_state(state)
            for _ in range(3):
                engine.step(lambda now: calls.append(1) or arm.dynamics.gravity(now.position))
            return engine.read_state().velocity

        first = after(hybrid, start)
        assert len(calls) == 3 * hybrid.substeps
        assert np.abs(first - after(plain, start)).max() > 1e-3
        far = State(-arm.home, np.full(2, 15.0))
        assert after(hybrid, far) == pytest.approx(after(plain, far))
        assert after(hybrid, start) == pytest.approx(first)


def test_it_can_be_the_target_in_process(arm, folder):
    plan, positions = EpisodePlan(seed=2, duration=5.0, layers=DIRECT), []
    with closing(InProcessRig(arm, Gap(effects=[CABLE]))) as rig:
        real = rig.run_episode(plan).log.position
        for engine in (make_engine("pybullet", arm), load_hybrid(folder, arm).make_engine()):
            rig.target.close()
            rig.target = rig._plant = Target(engine, Gap())
            episode = rig.run_episode(plan)
            assert episode.outcome is Outcome.COMPLETED
            positions.append(episode.log.position)
    plain, twin = np.abs(positions - real).mean(axis=(1, 2))
    assert twin < 0.5 * plain


def test_gap_scores_it(arm, folder, unseen, tmp_path, capsys):
    save_parameters(Parameters.described(arm), arm, tmp_path / "parameters.json")
    arguments = "--robot", arm.path, "--identified", tmp_path, "--hybrid", folder, "--json"
    text = run(capsys, "gap", save_table(unseen, tmp_path / "log.csv"), *arguments)[1]
    overall = json.loads(text)["overall"]
    assert overall["hybrid"]["multi_step"] < 0.7 * overall["before"]["multi_step"]


def test_nothing_is_kept_where_there_is_no_gap(arm, tmp_path, capsys):
    table, out = save_table(record(arm, seconds=6.0), tmp_path / "log.csv"), tmp_path / "twin"
    status, text, _ = run(capsys, "hybrid", table, "--robot", arm.path, "--out", out, "--json")
    assert status == 0 and json.loads(text)["kept"] == []
    assert not load_hybrid(out, arm).corrections


def test_a_gain_in_one_stretch_alone_is_not_enough():
    old, stretch = np.ones((4, 1)), np.array([0, 0, 1, 1])
    assert is_better(0.8 * old, old, stretch)
    assert not is_better(0.95 * old, old, stretch)
    assert not is_better(np.array([[0.0], [0.0], [1.1], [1.1]]), old, stretch)


def test_another_robot_or_a_damaged_folder_is_refused(arm, folder, iiwa, tmp_path):
    with pytest.raises(InputError, match=r"robot\.joints"):
        load_hybrid(folder, iiwa)
    with pytest.raises(InputError, match="other masses, geometry"):
        load_hybrid(folder, make_arm(tmp_path, ["0 1 0", "0 0 1"], (0, 0)))
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "residual.onnx").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"residual\.onnx"):
        load_hybrid(copy, arm)
    data = json.loads((copy / "hybrid.json").read_text())
    (copy / "hybrid.json").write_text(json.dumps({**data, "format_version": 2}))
    with pytest.raises(InputError, match="upgrade"):
        load_hybrid(copy, arm)
