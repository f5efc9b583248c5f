import json
from contextlib import closing
from dataclasses import asdict, replace

import numpy as np
import pytest
import yaml
from gap_tools import make_arm, record, run
from pydantic import TypeAdapter

from nextstate.core.errors import InputError
from nextstate.core.ticks import Cycle, EpisodePlan
from nextstate.learning import collect
from nextstate.learning.fit import fit_model
from nextstate.learning.journal import Journal
from nextstate.logs.reading import read_log
from nextstate.policy.tracking.task import cycle_sines
from nextstate.policy.tracking.workspace import workspace_of
from nextstate.robot.robot import load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sysid.excitation.checking import check_cycle
from nextstate.sysid.excitation.conditioning import BaseRegressor, sample
from nextstate.sysid.excitation.cycle_file import load_cycle, save_cycle
from nextstate.sysid.excitation.design import design_cycle
from nextstate.sysid.offline.fitting import fit_torques
from nextstate.sysid.offline.objective import TorqueErrors
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.runs import to_runs
from nextstate.sysid.offline.windows import cut_windows

FOLDING = {"axes": ["0 1 0"] * 3, "homes": (0, 1.6, 1.6)}  # the last link can swing into the first


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    return make_arm(tmp_path_factory.mktemp("arm"))


@pytest.fixture(scope="module")
def design(arm):
    return design_cycle(arm, workspace_of(arm).checker, 0.6, iterations=60)


def test_the_iiwa_has_its_known_base_parameters_and_real_shapes(iiwa):
    # 43 of a seven-joint arm's links, the rotors of all but the first two joints, and friction.
    assert len(BaseRegressor(iiwa)) == 43 + 5 + 14
    collision = workspace_of(iiwa).checker
    assert not collision.stand_ins and collision.intrusion(iiwa.home) < 0


def test_it_is_better_conditioned_than_the_task_and_inside_the_limits(arm, design):
    assert design.condition < 0.6 * design.task_condition
    position, velocity, _ = sample(cycle_sines(design.cycle), np.linspace(0, 5, 3001))
    assert 0.5 < np.abs(position - arm.home).max() <= 0.6
    assert np.abs(velocity).max() < 0.7 * 4


def test_it_identifies_better_than_the_task(arm, design):
    """Judged on the torque of states all over the range, after as many seconds of each."""
    rigid, start = RigidBody(arm), Parameters.described(arm)
    motion = np.random.default_rng(0).uniform(-2, 2, (3, 200, 3))
    regressor = rigid.regressor(*motion)
    centre = np.array([0.0, 0.0, 0.1])
    truth = start.bodies.copy()
    truth[2] += 0.5 * np.array([1, *centre, 0.01, 0, 0.01, 0, 0, 0])

    def error(path, seed):
        effects = [fx.Payload(mass=0.5, offset=tuple(centre)), fx.Friction(dry=0.2)]
        log, rng = record(arm, effects, 7.0, seed, path), np.random.default_rng(seed)
        noisy = replace(log, command=log.command + 0.3 * rng.standard_normal(log.command.shape))
        windows = cut_windows(to_runs([noisy], arm, "effort"), 0.25)
        found = fit_torques(arm, start, TorqueErrors(rigid, windows, start)).parameters
        missed = regressor @ (found.bodies - truth).ravel()
        return np.mean((missed + (found.rotor_inertia - 0.05) * motion[2]) ** 2)

    designed = np.sqrt(np.mean([error(cycle_sines(design.cycle), seed) for seed in (1, 2, 3)]))
    assert designed < 0.7 * np.sqrt(np.mean([error(None, seed) for seed in (1, 2, 3)]))


@pytest.mark.parametrize("shape", ["", '<mesh filename="package://absent/link.stl"/>'])
def test_it_keeps_clear_of_itself(tmp_path, shape):
    path = make_arm(tmp_path, shape=shape, **FOLDING).path
    path.write_text(path.read_text() + "policy: {blind_amplitude: 1.2}")
    robot = load_robot(path)
    folds = Cycle(10.0, (0, 1.9, 1.9), ((0, 0.45, 0.45),), ((0, 0, 0),))
    collision = workspace_of(robot).checker
    assert len(collision.stand_ins) == (4 if shape else 0)
    assert "link3" in check_cycle(robot, folds, collision).problem
    cycle = design_cycle(robot, collision, 1.2, iterations=12).cycle
    # By plane geometry, with link 1 running from the origin to 0.3 i.
    position = sample(cycle_sines(cycle), np.linspace(0, 5, 500))[0]
    angles = np.cumsum(position[:, 1:], axis=1)
    along = np.linspace(0, 0.3, 30)[:, None]
    last = 0.3j + 0.3j * np.exp(-1j * angles[:, 0]) + 1j * along * np.exp(-1j * angles[:, 1])
    assert np.abs(last - 1j * np.clip(last.imag, 0, 0.3)).min() > 0.03
    assert np.ptp(position, axis=0).min() > 0.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(robot="other"), "made for 'other'"),
        (lambda d: d.update(format_version=2), "upgrade"),
        (lambda d: d["joints"][0].update(name="hip"), "Accepted: j1, j2, j3"),
        (lambda d: d["joints"][1]["cosine"].pop(), r"joints\[1\]"),
        (lambda d: d["joints"][0].update(center=2.9), "j1 reaches .* position limits"),
        (lambda d: d.update(period=2.0), "velocity limit"),
    ],
)
def test_a_file_for_another_robot_or_beyond_its_limits_is_refused(
    arm, design, tmp_path, change, message
):
    path = tmp_path / "cycle.yaml"
    save_cycle(design.cycle, arm, path)
    data = yaml.safe_load(path.read_text())
    change(data)
    path.write_text(yaml.safe_dump(data))
    with pytest.raises(InputError, match=message):
        load_cycle(path, arm)


def test_joints_are_matched_by_name_and_a_plan_survives_json(arm, design, tmp_path):
    path = tmp_path / "cycle.json"
    save_cycle(design.cycle, arm, path)
    data = json.loads(path.read_text())
    path.write_text(json.dumps({**data, "joints": data["joints"][::-1]}))
    plan = EpisodePlan(duration=1.0, cycle=load_cycle(path, arm))
    assert plan.cycle == design.cycle
    assert TypeAdapter(EpisodePlan).validate_json(json.dumps(asdict(plan))) == plan


def test_collect_explores_along_it(arm, design, tmp_path, monkeypatch):
    monkeypatch.setattr(
        collect, "train_and_try", lambda robot, data, *_: (fit_model(robot, data), {})
    )
    settings = collect.CollectSettings(rounds=1, episodes=1, duration=2.0, cycle=design.cycle)
    with (
        closing(InProcessRig(arm, Gap(effects=[fx.Payload(mass=0.3)]))) as rig,
        closing(Journal(tmp_path, "arm")) as journal,
    ):
        collect.Collector(rig, arm, journal, settings, print).run()
    episode = journal.episodes["round01_explore1"]
    log = read_log(tmp_path / episode.bag, arm)
    assert episode.outcome == "completed" and log.time[-1] - log.time[0] > 9.9
    waited = log.time[np.abs(log.reference - log.reference[0]).max(axis=1) > 0][0] - arm.period
    assert waited - log.time[0] < 0.5  # for the way in to be checked
    last = sample(cycle_sines(design.cycle), log.time[-500:-1] - waited)[0]
    assert np.abs(log.position[-500:-1] - last).max() < 0.05


def test_it_keeps_out_of_a_scene_s_box_and_collect_refuses_a_cycle_that_does_not(tmp_path, capsys):
    robot, scene = make_arm(tmp_path, ["0 1 0"], [0.0]), tmp_path / "scene.yaml"
    scene.write_text("objects: [{name: wall, box: [0.2, 1, 1], position: [0.25, 0, 0]}]")
    free, kept = tmp_path / "free.yaml", tmp_path / "kept.yaml"
    assert run(capsys, "excite", "--robot", robot.path, "--out", free)[0] == 0
    assert run(capsys, "excite", "--robot", robot.path, "--out", kept, "--scene", scene)[0] == 0
    angles = sample(cycle_sines(load_cycle(kept, robot)), np.linspace(0, 5, 500))[0]
    assert (0.3 * np.sin(angles) + 0.03 * np.cos(angles)).max() < 0.14  # the link's far corner
    assert angles.min() < -0.4  # where nothing is in the way
    robot.path.write_text(robot.path.read_text() + "scene: scene.yaml")
    with pytest.raises(InputError, match=r"link1 .* wall"):
        load_cycle(free, load_robot(robot.path))


def test_without_shapes_a_cycle_stays_small(tmp_path, design):
    robot = make_arm(tmp_path, shape='<mesh filename="absent.stl"/>')
    collision = workspace_of(robot).checker
    assert "blind_amplitude" in check_cycle(robot, design.cycle, collision).problem
    cycle = design_cycle(robot, collision, 1.0, iterations=5).cycle
    position = sample(cycle_sines(cycle), np.linspace(0, 5, 500))[0]
    assert 0.05 < np.abs(position - robot.home).max() <= 0.2


def test_the_commands(tmp_path, capsys):
    robot, out = make_arm(tmp_path, ["0 1 0"], [1.0]).path, tmp_path / "cycle.yaml"
    status, text, _ = run(capsys, "excite", "--robot", robot, "--out", out, "--json")
    condition = json.loads(text)["condition_number"]
    assert status == 0 and condition["designed"] < condition["task"]
    assert "already exists" in run(capsys, "excite", "--robot", robot, "--out", out)[2]
    (tmp_path / "empty").mkdir()
    for place, why in ((out / "below.yaml", "cannot be created"), (tmp_path / "empty", "a folder")):
        status, _, error = run(capsys, "excite", "--robot", robot, "--out", place)
        assert status == 2 and why in error and "optimising" not in error

    robot.write_text(robot.read_text().replace("max_effort: 40", "max_effort: 1"))
    arguments = "--robot", robot, "--out", tmp_path / "more"
    status, _, error = run(capsys, "collect", *arguments, "--trajectory", out)
    assert status == 2 and "effort limit" in error and not (tmp_path / "more").exists()
    assert "even a small motion" in run(capsys, "excite", *arguments)[2]
