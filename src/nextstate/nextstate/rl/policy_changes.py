"""A method's change to what the trained policy sees or may do."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from nextstate.robot.robot import Robot

if TYPE_CHECKING:
    from nextstate.rl.job import Job


def change_policy(job: "Job", **fields: Any) -> None:
    """For training, and in the robot file that the run writes."""
    robot = job.robot
    spec = robot.spec.model_copy(update={"policy": robot.spec.policy.model_copy(update=fields)})
    job.robot = Robot(spec, robot.description, robot.path)
    job.simulator = replace(job.simulator, robot=job.robot)
