"""Noticing logs from which a model would be useless or harmful."""

import numpy as np

from nextstate.control.model import Model
from nextstate.errors import InputError
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.sysid.audit.auditing import refuse_wrong_segments
from nextstate.sysid.rows.unknowns import longest_delay
from nextstate.ticks import State

_LEAST_TRAVEL = 0.01  # rad or m
_LEAST_SPEED = 0.02  # rad/s or m/s
_MOST_ROWS = 20_000  # from which the share of saturated efforts is judged
_SATURATED, _OFTEN = 0.98, 0.05  # shares of the effort limit, and of the time


def vet_logs(robot: Robot, segments: list[Segment], may_coast: bool = False) -> list[str]:
    """Refuse logs that cannot teach a model, and return warnings about the rest."""
    source, joints = segments[0].source, np.array(robot.joints)
    travel = np.max([np.ptp(s.position, axis=0) for s in segments], axis=0)
    sliding = np.any([np.abs(s.velocity).max(axis=0) > _LEAST_SPEED for s in segments], axis=0)
    moved = (travel > _LEAST_TRAVEL) & sliding
    if not moved.any():
        raise InputError(f"{source}: the robot stands still. Training needs a log of it moving")
    is_driven = np.ptp(np.concatenate([s.command for s in segments]), axis=0).any()
    if not (is_driven or may_coast):
        raise InputError(f"{source}: the commands never change. Are they the right columns?")
    if is_driven:
        refuse_wrong_segments(robot, segments)
    some = slice(None, None, sum(len(s.time) for s in segments) // _MOST_ROWS + 1)
    efforts = [
        robot.servo.effort(s.command[some], State(s.position[some], s.velocity[some]))
        for s in segments
    ]
    saturated = (np.abs(np.concatenate(efforts)) >= _SATURATED * robot.max_effort).mean(0)
    return [
        *(f"{joint} never moves, so the model knows nothing of it" for joint in joints[~moved]),
        *(
            f"{joint} is at its effort limit {share:.0%} of the time. No model can make up for "
            "torque that the motor does not have"
            for joint, share in zip(joints, saturated, strict=True)
            if share > _OFTEN
        ),
    ]


def vet_model(robot: Robot, model: Model) -> list[str]:
    """Warnings about a fit."""
    longest = longest_delay(robot.period)
    if robot.floats:
        from nextstate.sysid.online import floating_regression  # it needs MuJoCo

        longest = floating_regression.longest_delay(robot.period)
    if model.timing.delay < longest:
        return []
    return [
        "the delay came out at the longest that is searched. Check that commands and states are "
        "on one clock before using this model"
    ]
