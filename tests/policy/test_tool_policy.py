from contextlib import closing

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from nextstate.core.errors import InputError
from nextstate.core.ticks import DIRECT, EpisodePlan, Measurement, State
from nextstate.policy.contact.tool_control import ToolControl
from nextstate.policy.learned.goals import Goal
from nextstate.policy.learned.interface import Actions, Observations
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.policy.learned.senses import Senses
from nextstate.policy.learned.terms import TERMS
from nextstate.policy.learned_runner import LearnedRunner
from nextstate.robot.robot import SHIPPED, load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.engine import Drive, make_engine
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.contact.wipe import on_servos

STILL = Goal(0.0, np.zeros(3), np.zeros(3))
CUP = {"name": "cup", "box": [0.05] * 3, "position": [0.6, 0.1, 0.3], "rpy": [0.1, 0.2, 0.3]}
SEES_CUP = {"term": "object_pos", "params": {"object": "cup"}}


def arm(folder, tool=None, terms=(), task=None, touch=False, **policy):
    spec = yaml.safe_load((SHIPPED / "iiwa.yaml").read_text())
    (folder / "scene.yaml").write_text(yaml.safe_dump({"objects": [CUP | {"touch": touch}]}))
    (folder / "mine.py").write_text("def make():\n    return lambda seen: [0.0, 0.0, 0.0]\n")
    policy |= {"kind": "python", "entry_point": "mine.py:make", "observations": list(terms)}
    spec |= {"scene": "scene.yaml", "policy": policy | {"action": {"tool": tool or {}}}}
    spec |= {"simulation": {"engine": "mujoco"}, "task": task or {}}
    (folder / "robot.yaml").write_text(yaml.safe_dump(spec))
    return load_robot(folder)


def tool_path(robot, policy, ticks):
    with closing(make_engine("mujoco", robot)) as engine:
        path = []
        for tick in range(ticks):
            state = engine.read_state()
            path.append(robot.tool_pose(state.position)[0])
            engine.drive(Drive(policy.act(state, Goal(tick * robot.period, *np.zeros((2, 3))))))
        return np.array(path)


def test_the_terms_of_a_batch_match_plain_geometry(tmp_path):
    names = [name for name in TERMS if name.startswith(("tool", "object"))]
    terms = [{"term": n, "params": {"object": "cup"} if "object" in n else {}} for n in names]
    robot, rng = arm(tmp_path, terms=terms), np.random.default_rng(0)
    state, turns = State(*rng.normal(size=(2, 2, 7))), Rotation.random(2, 0)
    objects = np.column_stack([rng.normal(size=(2, 3)), turns.as_quat(), [0.1, 0.2]])
    senses = Senses(objects[:, None], rng.normal(size=(2, 6)))
    seen = Observations(robot, Actions(robot)).observe(state, STILL, np.zeros((2, 3)), None, senses)
    for i, (row, cup) in enumerate(zip(seen, objects, strict=True)):
        pose = robot.tool_pose(state.position[i])[0]
        later = robot.tool_pose(state.position[i] + 1e-7 * state.velocity[i])[0]
        tool, offset = Rotation.from_matrix(pose[:3, :3]), cup[:3] - pose[:3, 3]
        spin = (Rotation.from_matrix(later[:3, :3]) * tool.inv()).as_rotvec() / 1e-7
        own = pose[:3, 3], tool.as_quat(True), (later - pose)[:3, 3] / 1e-7, spin, senses.wrench[i]
        relative = offset, tool.inv().apply(offset), (tool.inv() * turns[i]).as_quat(True)
        wanted = *own, cup[:3], turns[i].as_quat(True), *relative, cup[7:]
        np.testing.assert_allclose(row, np.concatenate(wanted), atol=1e-4)


def test_a_slow_policy_places_the_tool_over_an_object_at_a_bounded_speed(tmp_path):
    tool = {"relative_to": "object", "object": "cup", "max_speed": 0.2}
    robot, calls = arm(tmp_path, tool, decimation=10), []
    policy = LearnedPolicy(robot, lambda seen: calls.append(seen) or [0.0, 0.0, 0.3])
    calls.clear()
    path = tool_path(robot, policy, 300)
    assert len(calls) == 30
    np.testing.assert_allclose(path[-1, :3, 3], [0.6, 0.1, 0.6], atol=1e-3)
    np.testing.assert_allclose(path[-1, :3, :3], path[0, :3, :3], atol=1e-3)
    assert np.linalg.norm(np.diff(path[:, :3, 3], axis=0), axis=1).max() < 0.21 * robot.period


def test_displacements_add_up_and_turns_are_about_the_bases_axes(tmp_path):
    robot = arm(tmp_path, {"moves": ["y", "rz"], "relative_to": "set_point"}, decimation=5)
    actions = iter([[0.0, 0.0]] + [[0.005, 0.02]] * 10 + [[0.0, 0.0]] * 30)
    first, *_, last = tool_path(robot, LearnedPolicy(robot, lambda _: next(actions)), 160)
    np.testing.assert_allclose(last[:3, 3] - first[:3, 3], [0, 0.05, 0], atol=3e-4)
    turn = Rotation.from_matrix(last[:3, :3] @ first[:3, :3].T).as_rotvec()
    np.testing.assert_allclose(turn, [0, 0, 0.2], atol=2e-3)


def test_a_push_is_exerted_and_a_held_tool_is_not_pulled_ever_harder(tmp_path):
    robot = arm(tmp_path, {"moves": ["x"], "pushes": ["z"], "relative_to": "set_point"})
    state, jacobian = robot.at_rest(), robot.tool_pose(robot.home)[1]
    pressing, pulling = (LearnedPolicy(robot, lambda _, a=a: a) for a in ([0, -8.0], [1.0, 0]))
    effort = pressing.act(state, STILL) - robot.dynamics.gravity(robot.home)
    np.testing.assert_allclose(effort, -8 * jacobian[2], atol=1e-6)
    commands = [pulling.act(state, STILL) for _ in range(40)]
    assert not np.allclose(commands[0], commands[10])
    np.testing.assert_allclose(commands[25], commands[-1])


def test_an_insertion_is_approached_before_the_policy_and_its_clock_start(tmp_path):
    insertion = {"object": "cup", "start": [0, 0, 0.3], "goal": [0, 0, 0], "approach_speed": 0.25}
    terms = [{"term": "tool_pos"}, {"term": "gait_phase", "params": {"period": 7}}]
    task, calls = {"kind": "insert", "insertion": insertion}, []
    with pytest.raises(InputError, match="may not touch 'cup'"):
        LearnedPolicy(arm(tmp_path, task=task))
    robot = arm(tmp_path, terms=terms, task=task, touch=True, decimation=10)
    tool_path(robot, LearnedPolicy(robot, lambda seen: calls.append(seen) or [0.0] * 3), 250)
    start = CUP["position"] + Rotation.from_euler("xyz", CUP["rpy"]).apply([0, 0, 0.3])
    np.testing.assert_allclose(calls[1][:3], start, atol=4e-3)
    np.testing.assert_allclose(calls[1][3:], [0, 1], atol=1e-6)


def test_the_runner_hands_on_poses_and_force_and_says_what_it_watches(tmp_path):
    robot, calls = arm(tmp_path, terms=[SEES_CUP, {"term": "tool_force"}]), []
    runner = LearnedRunner(robot, LearnedPolicy(robot, lambda seen: calls.append(seen) or [0] * 3))
    now = Measurement(0, 0.0, robot.at_rest(), objects=np.array([[1.0, 2, 3, 0, 0, 0, 1, 0]]))
    runner.stand_by(now)
    assert runner.watched_objects == ()
    runner.start(EpisodePlan(), now)
    runner.sense(now, np.arange(4.0, 10))
    runner.act(now.state, 0.0, 1.0)
    assert calls[-1].tolist() == [1, 2, 3, 4, 5, 6]
    assert runner.watched_objects == ("cup",)


def test_episodes_that_keep_clear_move_freely_in_place_of_the_policy(tmp_path):
    with closing(InProcessRig(arm(tmp_path), Gap())) as rig:
        plans = (EpisodePlan(1, 1.5, layers=DIRECT, stop_when_near=near) for near in (False, True))
        own, free = (np.ptp(rig.run_episode(plan).log.position, axis=0).max() for plan in plans)
    assert own < 1e-3 < 0.05 < free


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"terms": [{"term": "object_pos", "params": {"object": "mug"}}]}, "'mug'. Accepted: cup"),
        ({"tool": {"relative_to": "object", "object": "mug"}}, "tool.object.*Accepted: cup"),
        ({"tool": {"relative_to": "object"}}, "go together"),
        ({"tool": {"moves": ["x", "x", "y"]}}, "each axis once"),
        ({"tool": {"moves": ["x"]}}, "name 1 axes"),
        ({"task": {"kind": "insert"}}, "go together"),
    ],
)
def test_mistakes_are_named(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        LearnedPolicy(arm(tmp_path, **settings))


@pytest.mark.parametrize("speed", [0.005, 0.03])
def test_on_stiff_servos_the_force_at_a_wall_is_the_springs_whatever_the_speed(speed):
    robot = on_servos(load_robot("peg"), 5.0)
    control, pose = ToolControl(robot), robot.tool_pose(robot.home)[0]
    wall, position, forces = pose[2, 3] - 0.001, robot.home, []
    for depth in np.minimum(speed * robot.period * np.arange(400), 0.011):
        forces.append(1e4 * max(wall - robot.tool_position(position)[2], 0.0))
        wanted, felt = pose.copy(), np.array([0, 0, forces[-1], 0, 0, 0])
        wanted[2, 3] -= depth
        position = control.command(robot.at_rest(position), wanted, np.zeros(6), felt)
    assert forces[-1] == pytest.approx(10, rel=0.15)
    assert max(forces) < 17
