"""The trainer, from a recipe to a robot file that runs."""

import json
import re
from contextlib import closing

import numpy as np
import onnx
import pytest
from rl_tools import LIFT, STRIDE, lift_log, make_job, witnessed
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from typer.testing import CliRunner

from nextstate.cli.app import build_app
from nextstate.core.errors import InputError
from nextstate.rl import runs
from nextstate.rl.job import Job
from nextstate.rl.recipe import load_recipe, shipped_recipes
from nextstate.rl.run_folder import RunFolder, check_folder
from nextstate.rl.trainer import check, train
from nextstate.robot.robot import load_robot
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.training.scoring import idle_return, mean_return

TINY = "steps: 64\nchecks: 1\nppo: {robots: 4, horizon: 8, batch: 32, epochs: 1}\n"


def test_the_result_is_a_robot_file_whose_policy_does_the_task(nominal):
    robot = load_robot(nominal.summary["robot"])
    assert mean_return(robot, robot, Gap(), (1, 9.0)) > 0.6 * idle_return(robot, (1, 9.0))
    content = (nominal.job.folder / "policy.onnx").read_bytes()
    spec = json.loads(onnx.load_from_string(content).metadata_props[0].value)
    assert [each["term"] for each in spec["observations"]][:2] == ["goal_pull", "joint_pos"]
    assert b".py" not in content
    board = EventAccumulator(str(nominal.job.folder / "tensorboard")).Reload()
    assert board.Scalars("check/return")[-1].value == pytest.approx(nominal.summary["return"])


def test_a_stopped_run_goes_on_from_its_checkpoint(tmp_path):
    def stop(message):
        if message.startswith(f"{2 * STRIDE:,} of") and "return" in message:
            raise KeyboardInterrupt

    stopped = make_job(tmp_path, rollouts=2, checks=2)
    stopped.progress = stop
    with pytest.raises(KeyboardInterrupt):
        train(stopped)
    resumed, said = make_job(tmp_path, rollouts=3), []
    resumed.progress = said.append
    learner = witnessed(resumed).learner
    assert said[0] == f"resuming after {STRIDE:,} steps"
    assert (learner.steps, learner.ppo.num_timesteps) == (3 * STRIDE, 2 * STRIDE)
    assert learner.environment.obs_rms.count > 0.99 * STRIDE
    with pytest.raises(InputError, match="holds a run with another seed"):
        train(make_job(tmp_path, seed=1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stepz: 5", "Did you mean 'steps'"),
        ("steps: 5", "steps: got 5. Accepted: 2048 or more"),
        ("methods: [rmaa]", "'up_osi', 'rma'"),
        ("methods: [rma]", "rma needs ranges"),
        ("methods: [gat]", "gat: it learns from logs"),
        ("methods: [residual]", "policy.onnx is not a file"),
        ("methods: [rma, recurrent]\nranges: {mass: [1, 2]}", "cannot be combined"),
        ("ranges: {mass: [2, 1]}", "ranges.mass: got [2.0, 1.0]"),
        ("ranges: {mass: [0, 1]}", "factors above zero"),
        ("ranges: gone.yaml", "gone.yaml: cannot be read"),
        ("ranges: {step_height: [0, 0.05]}", "step_height: needs a robot with a floating base"),
        ("ranges: {slope: [-10, 10]}", "up to 0.7 rad"),
        ("ranges: {ground_friction: [1, 2]}", "needs a robot with a floating base"),
        ("reward: {function: 'own.py:one'}", "shape ()"),
        ("reward: {function: 'own.py:gone'}", "cannot load"),
    ],
)
def test_a_bad_recipe_is_refused_before_anything_is_written(tmp_path, text, message):
    (tmp_path / "own.py").write_text("def one(tick):\n    return 1.0\n")
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        train(Job(load_robot(LIFT), *load_recipe(tmp_path / "bad.yaml"), tmp_path / "run"))
    assert not (tmp_path / "run").exists()


def test_a_mended_reward_starts_anew_and_an_edited_one_is_not_resumed(tmp_path):
    def train_on(value):
        (tmp_path / "own.py").write_text(f"def own(tick):\n    return {value} + 0 * tick.fell\n")
        return train(Job(load_robot(LIFT), *load_recipe(tmp_path / "mine.yaml"), tmp_path / "run"))

    (tmp_path / "mine.yaml").write_text(TINY + "reward: {function: 'own.py:own'}")
    with pytest.raises(InputError, match="ZeroDivisionError"):
        train_on("1 / int(tick.goal.time.max() == 0)")  # it passes the check, and fails later
    assert train_on("1.0")["return"] > 0
    with pytest.raises(InputError, match="another reward function"):
        train_on("-1.0")


def test_passing_a_speed_limit_is_reported_and_can_be_trained_away(tmp_path):
    text = LIFT.read_text().replace("max_velocity: 50", "max_velocity: 2")
    (slow := tmp_path / "lift.yaml").write_text(
        text.replace("lift.urdf", str(LIFT.with_suffix(".urdf")))
    )
    free, charged = (
        train(make_job(tmp_path / str(cost), robot=slow, rollouts=20, reward={"overspeed": cost}))
        for cost in (0, 10)
    )
    assert free["beyond_limits"] > 0.3 > 0.1 > charged["beyond_limits"]


def test_a_run_from_before_a_method_had_some_option_is_resumed(tmp_path):
    job = make_job(tmp_path, "rma", ranges={"payload": [0, 1]})
    RunFolder(job).close()
    record = json.loads((job.folder / "run.json").read_text())
    del record["methods"][0]["headroom"]
    (job.folder / "run.json").write_text(json.dumps(record))
    check_folder(job)
    with pytest.raises(InputError, match="another methods"):
        check_folder(make_job(tmp_path, {"kind": "rma", "latent": 2}, ranges={"payload": [0, 1]}))


def test_a_sweep_gives_logs_to_the_recipes_that_read_them_and_vets_those(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "usable_cores", lambda: 1)
    plain, fitted, table = (tmp_path / name for name in ("plain.yaml", "fit.yaml", "log.csv"))
    plain.write_text(TINY)
    fitted.write_text(TINY + "ranges: {payload: [0, 2]}\nmethods: [{kind: simopt, rounds: 1}]")
    log, joint = lift_log(seconds=3.0), load_robot(LIFT).joints[0]

    def sweep(position, *recipes):
        header = f"time,{joint}.position,{joint}.command"
        rows = np.column_stack([log.time, position, log.command])
        np.savetxt(table, rows, delimiter=",", header=header, comments="")
        first = runs.TrainingRun(str(LIFT), "", tmp_path / "sweep", [table])
        return runs.sweep(first, list(map(str, recipes)), 1, None)

    with pytest.raises(InputError, match="no method here reads them"):
        sweep(log.position, plain)
    with pytest.raises(InputError, match="stands still"):
        sweep(0 * log.position, plain, fitted)
    assert [each["target_samples"] for each in sweep(log.position, plain, fitted)] == [0, 75]


def test_a_term_for_one_robot_at_a_time_is_refused(tmp_path, write_stool):
    (tmp_path / "terms.py").write_text("def first(view):\n    return [float(view.position[0])]\n")
    terms = [{"term": f"{tmp_path}/terms.py:first"}]
    robot = write_stool(policy={"kind": "onnx", "file": "none.onnx", "observations": terms})
    with pytest.raises(InputError, match=r"terms\.py:first: .* along the first axis"):
        train(make_job(tmp_path, robot=robot.path))


def test_the_shipped_recipes_are_valid():
    assert all(load_recipe(name)[0].steps for name in shipped_recipes())


@pytest.mark.parametrize("name", sorted(set(shipped_recipes()) - {"stacked", "quadruped"}))
def test_a_shipped_recipe_suits_its_robot(tmp_path, name):
    check(Job(load_robot(name), *load_recipe(name), tmp_path))


@pytest.mark.parametrize(
    ("name", "cost"),
    [("action_rate", 0.1**2), ("jerk", (10 / 0.04) ** 2), ("energy", 19.81 * 0.01)],
)
def test_a_penalty_costs_what_it_says(tmp_path, name, cost):
    """From rest, 10 N beyond its weight lift the carriage by 1 cm in a tick's four steps."""
    rewards = []
    for weight in (0.0, 2.0):
        with closing(make_job(tmp_path, reward={name: weight}).new_world(1, 0)) as world:
            world.reset()
            rewards.append(world.step(np.array([[0.1]]))[0])
    assert rewards[0] - rewards[1] == pytest.approx(2 * cost, rel=0.1)  # less damping


def test_the_command_trains_an_arm_with_no_policy_on_the_users_reward(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text("def three(tick):\n    return 3.0 + 0 * tick.action[:, 0]\n")
    (tmp_path / "mine.yaml").write_text(TINY + "reward: {function: 'own.py:three'}")
    (tmp_path / "arm.yaml").write_text(
        LIFT.with_name("slider.yaml")
        .read_text()
        .replace("slider.urdf", str(LIFT.with_suffix(".urdf")))
        + "task: {duration: 0.2}"
    )
    arguments = ["policy", "train", "--robot", "arm.yaml", "--recipe", "mine.yaml", "--json"]
    summary = json.loads(CliRunner().invoke(build_app(), arguments, catch_exceptions=False).stdout)
    assert summary["return"] == 30.0
    robot = load_robot("runs/arm-mine/robot.yaml")
    assert robot.spec.task.kind == "reach"
    assert np.isfinite(mean_return(robot, robot, Gap(), (1, 0.2)))


@pytest.mark.parametrize(
    ("name", "speed"), [("hopper", 2.0), ("half_cheetah", 3.5), ("humanoid", 1.5)]
)
def test_a_shipped_walker_keeps_its_pace_for_a_whole_episode(name, speed):
    robot = load_robot(name)
    task = robot.spec.task
    per_tick = mean_return(robot, robot, Gap(), (1, task.duration)) * robot.period / task.duration
    assert per_tick > task.alive + 0.9 * speed


def test_the_shipped_reacher_reaches():
    robot = load_robot("reacher")
    assert mean_return(robot, robot, Gap(), (1, 10.0)) > 0.4 * idle_return(robot, (1, 10.0))
