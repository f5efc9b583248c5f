"""A legged robot as identification sees it: held by its trunk, or free on the floor."""

from functools import lru_cache

import numpy as np

from nextstate.robot.description.urdf import Notes
from nextstate.robot.drafting.joint_defaults import describe_joints
from nextstate.robot.robot import Robot
from nextstate.robot.spec.policy import PolicySpec
from nextstate.robot.spec.robot import CommandKind, MountingSpec


def is_legged(robot: Robot) -> bool:
    """Also where the robot file fixes the base of a description that has legs."""
    return robot.spec.floating_base or robot.description.floating_base


def held(robot: Robot, rpy: tuple[float, float, float] | None = None) -> Robot:
    """On a test stand, by default upright. It has the tracker, as a policy would need the floor."""
    if not robot.spec.floating_base:
        return robot
    spec = robot.spec
    changes = {
        "policy": PolicySpec() if spec.policy.is_learned else spec.policy,
        "adaptation": spec.adaptation.model_copy(update={"payload_link": None}),
        "mounting": spec.mounting if rpy is None else MountingSpec(rpy=rpy),
    }
    return Robot(spec.model_copy(update=changes), robot.description, robot.path)


def freed(robot: Robot, rate: float | None = None) -> Robot:
    """With a floating base free even under the tracker: another program may have made it walk."""
    spec = robot.spec
    if not spec.floating_base or any(spec.mounting.rpy) or (robot.has_free_base and not rate):
        return robot
    learned = spec.policy.model_copy(update={"kind": "onnx"})  # it is never run
    changes = {"policy": learned, "rate": rate or spec.rate}
    return Robot(spec.model_copy(update=changes), robot.description, robot.path)


def support_of(robot: Robot) -> str:
    """In a word, for a robot as its logs show it."""
    if robot.has_free_base:
        return "walking"
    return "hanging" if is_legged(robot) else "fixed"


def driven_by(robot: Robot, drive: CommandKind) -> Robot:
    """Taking the kind of input that a log has."""
    if drive == robot.spec.command.kind:
        return robot
    command = robot.spec.command.model_copy(update={"kind": drive})
    return Robot(robot.spec.model_copy(update={"command": command}), robot.description, robot.path)


@lru_cache(maxsize=4)
def has_given_gains(robot: Robot) -> bool:
    """Whether a legged robot's servo gains are settings, in SI units, and not ``init``'s guess."""
    kind, description = robot.spec.command.kind, robot.description
    if not is_legged(robot) or kind == "effort":
        return False
    if any(hint.stiffness or hint.damping for hint in description.hints.values()):
        return True
    guesses = describe_joints(description, kind, robot.period, Notes())[0]
    guessed = {each.name: [each.stiffness or 0.0, each.damping or 0.0] for each in guesses}
    own = np.column_stack([robot.servo.stiffness, robot.servo.damping])
    return not np.allclose(own, [guessed[name] for name in robot.joints], rtol=0.1)
