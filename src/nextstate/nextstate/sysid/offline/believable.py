"""Servo gains to start a fit from, where the logs rule out the robot file's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nextstate.control.prior import effort_scale
from nextstate.logs.log import Log
from nextstate.robot.robot import Robot
from nextstate.sysid.offline.parameters import Parameters


def with_believable_gains(robot: Robot, logs: Sequence[Log], start: Parameters) -> Parameters:
    """A servo whose usual lead would take more than its motor has starts at a typical effort.

    From far too stiff a servo, the fit finds friction to match, and never feels the links' weight.
    """
    if start.drive != "position":
        return start
    leads = np.concatenate([np.asarray(log.command) - log.position for log in logs])
    effort = start.stiffness * np.sqrt(np.nanmean(leads**2, axis=0))
    share = np.where(effort > robot.max_effort, effort_scale(robot) / (effort + 1e-12), 1.0)
    return replace(start, stiffness=share * start.stiffness, damping=share**0.5 * start.damping)
