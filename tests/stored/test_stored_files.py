"""Files that an earlier version wrote still open, and mean what they did."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import mujoco
import numpy as np
import pytest

import nextstate
from nextstate.control.model_files import load_model
from nextstate.core.ticks import State
from nextstate.learning.collect import Collector, CollectSettings
from nextstate.learning.journal import Journal
from nextstate.learning.scoring import rms, tracking_errors
from nextstate.robot.robot import load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import load_gap
from nextstate.sysid.excitation.cycle_file import load_cycle
from nextstate.sysid.gap.hybrid.hybrid_files import load_hybrid
from nextstate.sysid.results.parameter_file import load_parameters

STORED = Path(__file__).parent / "v1"
ARM = STORED / "arm"
ERROR_WHEN_WRITTEN = 0.708e-3  # rad, of the iiwa's model on the run below; with none, 3.3e-3


@pytest.fixture(scope="module")
def arm():
    return load_robot(ARM / "effort.yaml")


def test_the_iiwas_model_tracks_within_twice_its_error(iiwa):
    folder = STORED / "iiwa"
    assert load_model(folder / "model", iiwa).network is not None
    log = nextstate.simulate(
        robot="iiwa", gap=folder / "gap.yaml", model=folder / "model", duration=4.0, seed=2
    )
    assert log.time[-1] > 3.9
    assert rms(tracking_errors(log, 1.5)) < 2 * ERROR_WHEN_WRITTEN


@pytest.mark.parametrize(
    ("robot", "model"), [(ARM / "position.yaml", ARM / "position_model"), ("hopper", None)]
)
def test_a_model_drives_its_robot(robot, model):
    model = model or STORED / "hopper/model"
    written = json.loads((model / "model.json").read_text())
    loaded = load_model(model, load_robot(robot))
    assert loaded.id == written["id"]
    assert (loaded.timing.delay, loaded.timing.lag) == (written["delay_ticks"], written["lag"])
    log = nextstate.simulate(robot=robot, gap=model.parent / "gap.yaml", model=model, duration=0.5)
    assert log.time[-1] > 0.45 and log.in_control[-1]


def test_robot_gap_and_trajectory_files(arm):
    assert arm.joints == ("j1", "j2") and arm.max_effort.tolist() == [40, 40]
    assert load_robot(ARM / "position.yaml").servo.stiffness.all()
    now = load_gap(ARM / "gap.yaml", arm).conditions(arm, 0.0)
    assert (now.loads[0].mass, now.delay, now.dry_friction[0]) == (0.3, 0.01, 0.2)
    cycle = load_cycle(ARM / "trajectory.yaml", arm)
    assert np.shape(cycle.sine) == np.shape(cycle.cosine) and np.any(cycle.sine)


def test_a_mapping_takes_a_motors_table_to_the_joints(arm):
    plain = nextstate.read_log(ARM / "log.csv", robot=arm.path)
    mapped = nextstate.read_log(ARM / "motors.csv", robot=arm.path, mapping=ARM / "mapping.yaml")
    for signal in ("time", "position", "command"):
        np.testing.assert_allclose(getattr(mapped, signal), getattr(plain, signal)[:300], atol=1e-4)


def test_a_floating_robots_bag():
    log = nextstate.read_log(STORED / "hopper/bag", robot="hopper")
    assert log.imu.shape == (52, 10) and log.in_control[-2]
    np.testing.assert_allclose(log.base[-1, :3], [0.267002, 0.0, 1.128706], atol=1e-6)
    np.testing.assert_allclose(log.command[-2], [-4.543056, 53.184115, 138.490025], atol=1e-6)


def test_what_identify_wrote(arm):
    folder = ARM / "identified"
    terms = json.loads((folder / "parameters.json").read_text())["terms"]
    for robot in (arm, load_robot(folder)):
        parameters = load_parameters(folder, robot)
        assert {term: getattr(parameters, term).ravel().tolist() for term in terms} == terms
    assert mujoco.MjModel.from_xml_path(str(folder / "identified.xml")).nu == 2


def test_a_hybrid_twin_follows_its_log_better_than_its_engine(arm):
    hybrid = load_hybrid(ARM / "hybrid", arm)
    assert [each.kind for each in hybrid.corrections] == ["actuator"]
    log = nextstate.read_log(ARM / "log.csv", robot=arm.path)
    velocity = np.gradient(log.position, log.time, axis=0)

    def misses(engine):
        with closing(engine):
            for start in range(200, 1500, 100):
                engine.set_state(State(log.position[start], velocity[start]))
                for command in log.command[start : start + 20]:
                    engine.step(command)
                yield engine.read_state().position - log.position[start + 20]

    with_networks = rms(np.array([*misses(hybrid.make_engine())]))
    assert with_networks < 0.7 * rms(np.array([*misses(make_engine("pybullet", arm))]))


def test_a_collection_resumes(arm, tmp_path, without_network):
    folder = shutil.copytree(ARM / "collection", tmp_path / "collection")
    with (
        closing(InProcessRig(arm, load_gap(ARM / "gap.yaml", arm))) as rig,
        closing(Journal(folder, "arm")) as journal,
    ):
        settings = CollectSettings(rounds=2, episodes=1, duration=2.5)
        Collector(rig, arm, journal, settings, print).run()
    first, second = journal.rounds
    assert first.accepted and "bags/round01_explore1" in second.trained_on
    assert second.robot_seconds > first.robot_seconds == 7.53
    load_model(folder / "model", arm)


def test_a_training_run_resumes_and_its_policy_runs(tmp_path):
    pytest.importorskip("stable_baselines3")
    from nextstate.rl.runs import TrainingRun
    from nextstate.rl.trainer import train

    folder, said = shutil.copytree(STORED / "lift", tmp_path / "lift"), []
    assert nextstate.simulate(robot=folder / "run", duration=0.4, direct=True).in_control[-1]
    recipe = folder / "recipe.yaml"
    recipe.write_text(recipe.read_text().replace("steps: 256", "steps: 384"))
    job = TrainingRun(str(folder / "lift.yaml"), str(recipe), folder / "run").job(1, said.append)
    assert train(job)["simulator_steps"] == 384
    assert said[0] == "resuming after 256 steps"
