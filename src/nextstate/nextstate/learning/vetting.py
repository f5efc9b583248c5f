"""Noticing logs from which a model would be useless or harmful."""

from dataclasses import replace

import numpy as np

from nextstate.control.model import Model
from nextstate.control.regressor.hindsight import sliding_weight
from nextstate.errors import InputError
from nextstate.learning.dataset import Dataset
from nextstate.learning.fit_physics import fit_physics
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.sysid.online.floating_fit import longest_delay
from nextstate.sysid.online.timing import later_timings
from nextstate.ticks import State, Timing

_LEAST_TRAVEL = 0.01  # rad or m
_SATURATED, _OFTEN = 0.98, 0.05  # shares of the effort limit, and of the time
_CLEARLY_BETTER = 0.6  # of the error


def vet_logs(robot: Robot, segments: list[Segment], may_coast: bool = False) -> list[str]:
    """Refuse logs that cannot teach a model, and return warnings about the rest."""
    source, joints = segments[0].source, np.array(robot.joints)
    travel = np.max([np.ptp(s.position, axis=0) for s in segments], axis=0)
    sliding = np.any([sliding_weight(s.velocity).any(0) for s in segments], axis=0)
    moved = (travel > _LEAST_TRAVEL) & sliding
    if not moved.any():
        raise InputError(f"{source}: the robot stands still. Training needs a log of it moving")
    is_driven = np.ptp(np.concatenate([s.command for s in segments]), axis=0).any()
    if not (is_driven or may_coast):
        raise InputError(f"{source}: the commands never change. Are they the right columns?")
    is_torqued_arm = robot.spec.command.kind == "effort" and not robot.floats
    if is_driven and is_torqued_arm and (wrong := _inverted_joints(robot, segments)):
        raise InputError(
            f"{source}: the commands of {', '.join(wrong)} fit the motion only with the opposite "
            "sign. Check the log's convention against the description's joint axes"
        )
    efforts = [robot.servo.effort(s.command, State(s.position, s.velocity)) for s in segments]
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
    if model.restless:
        return [
            "a large, slowly changing torque is left unexplained, and would mislead a fit. With "
            "this model the observer runs at its full bandwidth, and online identification is off"
        ]
    longest = later_timings(robot.period)[-1].delay
    if model.timing.delay < (longest_delay(robot.period) if robot.floats else longest):
        return []
    return [
        "the delay came out at the longest that is searched. Check that commands and states are "
        "on one clock before using this model"
    ]


def _inverted_joints(robot: Robot, segments: list[Segment]) -> list[str]:
    """Opposing the description is only a suspicion, since that may be wrong; a refit decides."""
    data = Dataset.of(robot, segments)
    suspect = (data.asked_effort(Timing()) * data.features[..., 0]).sum(0) < 0
    if not suspect.any():
        return []
    flipped = [replace(s, command=np.where(suspect, -s.command, s.command)) for s in segments]
    blank = Model.untrained(robot)
    as_given = fit_physics(robot, data, blank).noise
    better = (
        fit_physics(robot, Dataset.of(robot, flipped), blank).noise < _CLEARLY_BETTER * as_given
    )
    return [joint for joint, wrong in zip(robot.joints, suspect & better, strict=True) if wrong]
