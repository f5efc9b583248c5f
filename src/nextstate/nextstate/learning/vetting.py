"""Noticing logs from which a model would be useless or harmful."""

from dataclasses import replace

import numpy as np

from nextstate.control.model import Model
from nextstate.control.physics import PhysicsLayer
from nextstate.control.regressor.hindsight import sliding_weight
from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.learning.dataset import Dataset
from nextstate.logs.log import Segment
from nextstate.robot.robot import Robot
from nextstate.sysid.audit.auditing import refuse_wrong_segments
from nextstate.sysid.rows.unknowns import longest_delay

_LEAST_TRAVEL = 0.01  # rad or m
_UNEXPLAINED = 0.5
UNEXPLAINED = (
    "the commands do not explain the motion, and the fit is worse than the description, so no "
    "layer is kept. Check that commands and states are from one run, on one clock, and of the "
    "robot file's command.kind"
)
_MOST_ROWS = 20_000  # from which the share of saturated efforts is judged
_SATURATED, _OFTEN = 0.98, 0.05  # shares of the effort limit, and of the time


def vet_logs(
    robot: Robot, segments: list[Segment], may_coast: bool = False, is_audited: bool = False
) -> list[str]:
    """Refuse logs that cannot teach a model, and return warnings about the rest."""
    source, joints = segments[0].source, np.array(robot.joints)
    travel = np.max([np.ptp(s.position, axis=0) for s in segments], axis=0)
    moved = travel > _LEAST_TRAVEL
    if not moved.any():
        raise InputError(f"{source}: the robot stands still. Training needs a log of it moving")
    is_driven = np.ptp(np.concatenate([s.command for s in segments]), axis=0).any()
    if not (is_driven or may_coast):
        raise InputError(f"{source}: the commands never change. Are they the right columns?")
    if is_driven and not is_audited:
        refuse_wrong_segments(robot, segments)
    some = slice(None, None, sum(len(s.time) for s in segments) // _MOST_ROWS + 1)
    efforts = [
        robot.servo.effort(s.command[some], State(s.position[some], s.velocity[some]))
        for s in segments
    ]
    saturated = (np.abs(np.concatenate(efforts)) >= _SATURATED * robot.max_effort).mean(0)
    if not (
        robot.servo.is_identity or robot.has_contacts
    ):  # its gains, and so its effort, are a guess
        saturated = 0 * saturated
    slow = moved & (_sliding_share(robot, segments) < _OFTEN)
    return [
        *(
            f"{joint} seldom moves faster than friction lets a fit judge, so the model and its "
            "figures say little of it. Record it moving faster"
            for joint in joints[slow]
        ),
        *(f"{joint} never moves, so the model knows nothing of it" for joint in joints[~moved]),
        *(
            f"{joint} is at its effort limit {share:.0%} of the time. No model can make up for "
            "torque that the motor does not have"
            for joint, share in zip(joints, saturated, strict=True)
            if share > _OFTEN
        ),
    ]


def _sliding_share(robot: Robot, segments: list[Segment]) -> Array:
    """By the travel in a tenth of a second, which noise does not fake."""
    ticks = max(round(0.1 / robot.period), 1)
    travel = np.concatenate([np.diff(each.position[::ticks], axis=0) for each in segments])
    weights = sliding_weight(travel / (ticks * robot.period))
    return np.asarray(weights.sum(0) / max(len(weights), 1))


def is_unexplained(robot: Robot, model: Model, held_out: list[Segment]) -> bool:
    """Whether a fit misses much of the commands' variation, and more than the description does."""
    data, physics = Dataset.of(robot, held_out), PhysicsLayer(robot)
    described = replace(Model.untrained(robot), values=0 * model.values)
    left, before = (data.error(physics, each).std(0) + 1e-12 for each in (model, described))
    variation = data.asked_effort(model.timing).std(0)
    return bool(
        np.median(left / before) > 1 and np.median(left / (variation + 1e-9)) > _UNEXPLAINED
    )


def vet_model(robot: Robot, model: Model) -> list[str]:
    """Warnings about a fit."""
    longest = longest_delay(robot.period)
    if robot.inverts_simulator:
        from nextstate.sysid.online import floating_regression

        longest = floating_regression.longest_delay(robot.period)
    if model.timing.delay < longest:
        return []
    return [
        "the delay came out at the longest that is searched. Check that commands and states are "
        "on one clock before using this model"
    ]
