"""MuJoCo Warp against plain MuJoCo. With no GPU, the same code runs on Warp's CPU back end."""

from contextlib import closing

import numpy as np
import pytest
from rl_tools import make_job, witnessed
from stable_baselines3.common.logger import Logger

from nextstate.core.errors import InputError
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.rl.learner import Learner, training_world
from nextstate.rl.ranges import TERRAIN
from nextstate.rl.simulation.device import DeviceArray
from nextstate.rl.simulation.fleet import Fleet
from nextstate.rl.simulation.rows import to_rows
from nextstate.rl.simulation.simulator import Simulator
from nextstate.robot.robot import load_robot

pytest.importorskip("mujoco_warp", reason="it needs ./run setup warp")

RANGES = {
    "mass": [0.7, 1.4],
    "payload": [0, 2],
    "gravity": [0.8, 1.2],
    "motor_gain": [0.7, 1.1],
    "joint_gain": {"leg*": [0.5, 1]},
    "dry_friction": [0, 5],
    "viscous_friction": [0, 2],
    "ground_friction": [0.1, 1],
    "delay": [0, 0.02],
    "lag": [0, 0.02],
}
REWARD = dict.fromkeys(("action_rate", "energy", "limits", "tilt", "pose", "bounce", "drag"), 0.1)


def hopper_job(folder, *methods, **fields):
    ppo = {"robots": 8, "horizon": 8, "batch": 32, "epochs": 1}
    fields = {"ranges": RANGES, "reward": REWARD, "physics": "warp", "steps": 256} | fields
    return make_job(folder, *methods, robot="hopper", ppo=ppo, **fields)


def test_a_recipe_gives_the_same_episodes_on_both(tmp_path):
    """No sensor noise, which each draws with its own generator."""
    job, rng = hopper_job(tmp_path), np.random.default_rng(0)
    with closing(job.new_world(8, 3)) as plain, closing(training_world(job, 3)) as warp:
        for world in (plain, warp):
            world.reset(staggered=True)
            world.push = np.tile([20.0, 0.0, 0.0], (8, 1))
        restarts = 0
        for action in rng.normal(0.0, 0.3, (60, 8, 3)):
            np.testing.assert_allclose(warp.step(action), plain.step(action), atol=5e-3)
            np.testing.assert_allclose(warp.observation, plain.observation, atol=5e-3)
            assert (warp.restarted == plain.restarted).all()
            restarts += plain.restarted.sum()
        assert restarts > 4
        assert isinstance(warp.kept_observation, DeviceArray)


def test_only_rewards_and_falls_leave_the_device(tmp_path, monkeypatch):
    noises = dict.fromkeys(("motor_noise", "position_noise", "encoder_offset"), (0.01, 0.02))
    job, fetched, fetch = hopper_job(tmp_path, ranges=RANGES | noises), [], DeviceArray.__array__

    def counted(array, *given, **options):
        fetched.append(array.shape)
        return fetch(array, *given, **options)

    monkeypatch.setattr(DeviceArray, "__array__", counted)
    with closing(training_world(job, 0)) as world:
        world.reset(staggered=True)
        learner = Learner(job, world, Logger(None, []))
        learner.iterate()
        fetched.clear()
        for _ in range(4):
            learner.iterate()
    normaliser = [(world.observations.size,)] * 2
    assert fetched == 4 * ([(8,)] * 2 * 8 + normaliser)


def test_a_policy_trains_with_methods_and_a_reward_in_numpy(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\n"
        "def reward(tick):\n"
        "    return np.median(tick.after.position, axis=1) + tick.after.base.velocity[:, 0]\n"
    )
    job = hopper_job(tmp_path, "rma", "rarl", "epopt", reward={"function": "mine.py:reward"})
    seen = witnessed(job)
    assert isinstance(seen.learner.world.fleet.rows, DeviceArray)
    assert np.isfinite(seen.summary["return"])
    LearnedPolicy(load_robot(seen.summary["robot"]))


def test_each_robot_lands_on_its_own_ground():
    robot, ends = load_robot("hopper"), []
    values = np.array([[0, 0, 0], [0, 0.2, 0], [0.03, 0, 0.05]])
    start = np.tile(to_rows(robot.at_rest()), (3, 1))
    start[:, 6], start[:, 8], start[:, 13] = 1.4, start[:, 8] + 0.05, 1.0
    for on_warp in (False, True):
        with closing(Fleet(Simulator(robot, on_warp=on_warp), TERRAIN, 3, 0)) as fleet:
            fleet.configure(fleet.everyone, values)
            fleet.place(fleet.everyone, start)
            for _ in range(25):
                fleet.step(np.zeros((3, 3)))
            ends.append(np.asarray(fleet.rows))
    assert np.abs(ends[0][1:] - ends[0][0]).max(axis=1).min() > 0.1
    np.testing.assert_allclose(*ends, atol=0.02)


def test_a_robot_that_warp_cannot_step_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"physics: warp cannot step .*Accepted: MuJoCo"):
        training_world(make_job(tmp_path, robot="iiwa", physics="warp"), 0)
