import textwrap

import mujoco
import numpy as np
import pytest
import yaml
from onnx import helper
from synthetic_exports import JOINTS, random_state, save, table_mjcf

from nextstate.core.errors import InputError
from nextstate.core.ticks import Base, EpisodePlan, Measurement, State
from nextstate.policy.learned.goals import Goal
from nextstate.policy.learned.interface import Actions, Observations
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.policy.learned.terms import TERMS
from nextstate.policy.learned_runner import LearnedRunner
from nextstate.robot.robot import load_robot

STILL = Goal(0.0, np.zeros(3), np.zeros(3))


def table(folder, terms=(), entry_point="mine.py:make", **description):
    joint = {"max_velocity": 50, "max_effort": 20, "stiffness": 20, "damping": 1}
    spec = {
        "name": "table",
        "description": table_mjcf(folder / "table.xml", **description).name,
        "floating_base": True,
        "command": {"kind": "position"},
        "joints": [joint | {"name": name} for name in JOINTS],
        "policy": {"kind": "python", "entry_point": entry_point, "observations": list(terms)},
    }
    (folder / "robot.yaml").write_text(yaml.safe_dump(spec))
    return load_robot(folder)


def test_quaternions_and_gravity_agree_with_mujocos_own(tmp_path):
    names = ("base_quat_wxyz", "base_quat_xyzw", "projected_gravity", "base_lin_vel")
    robot = table(tmp_path, [{"term": name} for name in names])
    scene, data = robot.scene, mujoco.MjData(robot.scene.model)
    data.qpos[3:7] = quaternion = np.array([0.8, 0.2, -0.4, 0.4])
    data.qvel[:6] = [1, 2, 3, 4, 5, 6]
    mujoco.mj_forward(scene.model, data)
    rotation = data.xmat[scene.base_body].reshape(3, 3)
    wanted = [quaternion, [0.2, -0.4, 0.4, 0.8], rotation.T @ [0, 0, -1], rotation.T @ [1, 2, 3]]
    state = scene.state(data.qpos, data.qvel)
    seen = Observations(robot, Actions(robot)).observe(state, STILL, np.zeros(4))
    np.testing.assert_allclose(seen, np.concatenate(wanted), atol=1e-12)


def test_a_batch_sees_what_each_of_its_robots_would(tmp_path):
    params = {"gait_phase": {"period": 0.7}, "joint_vel": {"joints": JOINTS[::-2]}}
    params["base_lin_vel"] = {"offset": [0.1, 0.2, 0.3], "orientation": [0.6, 0, 0, 0.8]}
    names = [
        name
        for name in TERMS
        if not name.startswith(("motion", "goal_offset", "goal_pull", "tool", "object"))
    ]
    robot = table(tmp_path, [{"term": n, "history": 2, "params": params.get(n, {})} for n in names])
    batch, *singles = (Observations(robot, Actions(robot)) for _ in range(3))
    rng = np.random.default_rng(0)
    for tick in range(4):
        states, restarted = [random_state(rng, 4) for _ in singles], np.array([tick == 2, False])
        times, goals, actions = rng.random(2), rng.normal(size=(2, 3)), rng.normal(size=(2, 4))
        both = State(
            np.array([state.position for state in states]),
            np.array([state.velocity for state in states]),
            Base.of(np.array([state.base.row() for state in states])),
        )
        rows = batch.observe(both, Goal(times, goals, goals), actions, restarted)
        for i, single in enumerate(singles):
            if restarted[i]:
                single.reset()
            alone = single.observe(states[i], Goal(times[i], goals[i], goals[i]), actions[i])
            np.testing.assert_allclose(rows[i], alone, atol=1e-12)


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [
        (["obs", "h_in", "c_in"], ["actions", "c_out", "h_out"]),
        (["x", "first", "second"], ["y", "third", "fourth"]),
    ],
)
def test_an_lstms_state_is_carried_until_a_reset(tmp_path, inputs, outputs):
    rng = np.random.default_rng(0)
    constants = {name: np.float32(rng.normal(size=(1, 8, 2))) for name in "wr"}
    hidden, cell = outputs[:0:-1] if "h_out" in outputs else outputs[1:]
    lstm_inputs = [inputs[0], "w", "r", "", "", *inputs[1:]]
    nodes = [helper.make_node("LSTM", lstm_inputs, [outputs[0], hidden, cell], hidden_size=2)]
    shapes = {name: [1, "batch", 2] for name in inputs}
    network = OnnxPolicy(save(tmp_path / "lstm.onnx", nodes, shapes, outputs, constants))
    for _ in range(2):
        h = c = np.zeros(2)
        for observation in rng.normal(size=(4, 2)):
            gates = (constants["w"][0] @ observation + constants["r"][0] @ h).reshape(4, 2)
            admit, emit, keep = 1 / (1 + np.exp(-gates[:3]))
            c = keep * c + admit * np.tanh(gates[3])
            h = emit * np.tanh(c)
            np.testing.assert_allclose(network(observation), h, atol=1e-5)
        network.reset()


def test_a_python_policy_does_not_feed_on_its_action_while_it_is_not_in_control(tmp_path):
    code = """
        def make():
            return lambda observation: 2 * observation + 0.01
    """
    (tmp_path / "mine.py").write_text(textwrap.dedent(code))
    robot = table(tmp_path, [{"term": "last_action"}])
    runner, measurement = LearnedRunner(robot), Measurement(0, 0.0, robot.at_rest())
    for _ in range(2):
        runner.stand_by(measurement)
        for _ in range(50):
            assert np.abs(runner.act(measurement.state, 0.0, 1.0)).max() < 1e-9
        runner.start(EpisodePlan(), measurement)
        commands = [runner.act(measurement.state, 0.0, 1.0)[0] for _ in range(3)]
        np.testing.assert_allclose(commands, [0.01, 0.03, 0.07])


@pytest.mark.parametrize(
    ("term", "entry_point", "message"),
    [
        ({"term": "joint_vel"}, "absent.py:make", "entry_point: cannot load 'absent.py:make'"),
        ({"term": "base_ang_vel"}, "mine.py:make", r"gives shape \(3,\), and drives 4 joints"),
        ({"term": "feet"}, "mine.py:make", r"observations\[0\]: the term 'feet' is unknown"),
        ({"term": "joint_vel", "params": {"joints": ["a"]}}, "mine.py:make", "joints: got 'a'"),
    ],
)
def test_a_faulty_policy_is_refused_before_it_runs(tmp_path, term, entry_point, message):
    (tmp_path / "mine.py").write_text("def make():\n    return abs\n")
    with pytest.raises(InputError, match=message):
        LearnedPolicy(table(tmp_path, [term], entry_point))


@pytest.mark.parametrize(
    ("description", "height", "stand_ins"),
    [
        ({}, 0.23, False),
        ({"foot": 'size="0.005"'}, 0.205, False),
        ({"foot": 'type="mesh" mesh="gone"'}, 0.2224, True),
        ({"foot": 'size="0.04" contype="0" conaffinity="0"'}, 0.24, True),
        (
            {
                "foot": 'size="0.04" contype="0" conaffinity="0"',
                "rest": "<contact>"
                + "".join(f'<pair geom1="{name[:2]}" geom2="floor"/>' for name in JOINTS)
                + "</contact>",
            },
            0.24,
            False,
        ),
    ],
)
def test_a_robot_stands_on_its_feet_whatever_they_lack(tmp_path, description, height, stand_ins):
    scene = table(tmp_path, **description).scene
    assert scene.height == pytest.approx(height, abs=1e-3)
    assert any("stand-in" in line for line in scene.notes.lines()) == stand_ins
    assert scene.mass == pytest.approx(3.2 + 4 * 0.3)
