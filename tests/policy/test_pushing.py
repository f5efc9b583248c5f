"""The shipped pushing policy, with a tool that goes where it is told."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from nextstate.core.errors import InputError
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.policy.pushing.contacts import contacts
from nextstate.policy.pushing.policy import Push
from nextstate.robot.robot import load_robot
from nextstate.sysid.pushes.identification import PushedObject
from nextstate.sysid.pushes.sliding import slide

GOAL = np.array([0.6, 0.08, 0.8])


@pytest.fixture(scope="module")
def robot():
    return load_robot("push")


def seen(robot, pose, height=0.02):
    row = np.r_[pose[:2], 0.025, 0, 0, np.sin(pose[2] / 2), np.cos(pose[2] / 2), 0]
    return contacts(SimpleNamespace(robot=robot, object=lambda name: row), "block", height)


@pytest.mark.parametrize(("yaw", "friction"), [(0.0, 0.15), (-2.2, 0.8)])
def test_it_reaches_the_goal_with_other_friction_and_another_support(robot, yaw, friction):
    model = PushedObject(robot.surroundings, robot.scene_folder, "block").described
    model = replace(model, feet=1.5 * model.feet, centre=np.array([0.01, 0]))
    policy, tool, pose = Push(), robot.tool_position(robot.home), np.array([0.55, -0.08, yaw])
    for _ in range(800):
        target = policy(np.r_[tool, GOAL, seen(robot, pose)])
        if tool[2] < 0.06:
            path = np.linspace(tool[:2], target[:2], 8)
            pose = slide(pose, path, model.sides, model.loads, model.tool_radius, friction)[0]
        tool, last = target, tool
    assert np.hypot(*(pose - GOAL)[:2]) < 0.007 and np.cos(pose[2] - GOAL[2]) > np.cos(0.07)
    assert (tool == last).all()


def test_an_object_that_is_gone_is_left_alone(robot):
    tool = robot.tool_position(robot.home)
    policy, observation = Push(), np.r_[tool, GOAL, seen(robot, np.array([1.5, 0, 0]))]
    assert all((policy(observation) == tool).all() for _ in range(5))


def test_the_shipped_file_loads_and_a_tool_that_would_pass_over_is_refused(robot):
    assert LearnedPolicy(robot).actions.size == 3
    with pytest.raises(InputError, match="finds no sides"):
        seen(robot, np.zeros(3), height=0.08)
