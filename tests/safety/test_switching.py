"""Judging a controller switch from what a controller manager lists."""

from dataclasses import replace

import pytest

from nextstate.robot.spec.safety import StopAction
from nextstate.runtime.preflight.switching import (
    FROM_LAST_COMMAND,
    FROM_PRESENT_STATE,
    ListedController,
    Listing,
    Switch,
    remaining_switch,
    switch_problem,
)

JOINTS = ("j1", "big_j1")  # one name ends in the other
FORWARD = "forward_command_controller/ForwardCommandController"
TRAJECTORY = "joint_trajectory_controller/JointTrajectoryController"
PID = "pid_controller/PidController"
GAINS = {f"gains.{joint}.p": 50.0 for joint in JOINTS}


def names(*kinds, joints=JOINTS, through=""):
    return [f"{through}{joint}/{kind}" for kind in kinds for joint in joints]


OURS = ListedController(FORWARD, "active", names("effort"))
HOLD = ListedController(TRAJECTORY, "inactive", names("position"), names("position", "velocity"))


def action(activate=("hold",), deactivate=("ours",)):
    return StopAction(
        kind="switch_controller", service="switch", activate=activate, deactivate=deactivate
    )


def judge(stop=None, settings=None, listed=None, **controllers):
    """The verdict on a robot that is set up rightly, but for these changes."""
    controllers = {"ours": OURS, "hold": HOLD} | controllers
    listing = Listing(
        {name: each for name, each in controllers.items() if each},
        commands=names("position", "velocity", "effort"),
        states=names("position", "velocity"),
        commanded=["ours"],
        parameters={"hold": {FROM_LAST_COMMAND: False} if settings is None else settings},
    )
    return switch_problem(stop or action(), JOINTS, replace(listing, **listed or {}))


BY_EFFORT = replace(HOLD, commands=names("effort"))
CHAINED = replace(HOLD, commands=names("position", through="pid/"))
FOLLOWER = ListedController(PID, "inactive", names("effort"), names("position"))
RIGHT = {
    "as shipped": {},
    "a gripper stays active": {
        "grip": ListedController("g/Gripper", "active", ["finger/position"])
    },
    "gains stay claimed": {"soft": ListedController("k/Impedance", "active", names("stiffness"))},
    "a rival is inactive": {"other": HOLD},
    "a rival goes too": {
        "other": replace(HOLD, state="active"),
        "stop": action(deactivate=("ours", "other")),
    },
    "held by efforts": {"hold": BY_EFFORT, "settings": GAINS | {FROM_LAST_COMMAND: True}},
    "held by a PID": {"hold": FOLLOWER, "settings": GAINS | {FROM_PRESENT_STATE: True}},
    "the last position is ours": {
        "ours": replace(OURS, commands=names("position")),
        "settings": {FROM_LAST_COMMAND: True},
    },
    "a vendor's own": {"hold": replace(HOLD, type="acme/Hold"), "settings": {}},
    "a chain": {"hold": CHAINED, "pid": FOLLOWER, "stop": action(activate=("hold", "pid"))},
}
WRONG = [
    ({"hold": None}, "hold is not loaded. Loaded: ours"),
    ({"stop": action(deactivate=("ours", "oops"))}, "oops is not loaded"),
    ({"hold": ListedController(TRAJECTORY, "unconfigured")}, "hold is unconfigured"),
    ({"hold": replace(HOLD, state="active")}, "hold is active"),
    ({"ours": replace(OURS, state="inactive")}, "ours takes the commands, and is inactive"),
    (
        {"ours": replace(OURS, state="inactive"), "hold": replace(HOLD, state="active")},
        "switch_controllers --deactivate hold --activate ours",
    ),
    ({"stop": action(deactivate=("ours", "hold"))}, "hold is in both"),
    ({"stop": action(deactivate=())}, "ours takes the commands, and is not in"),
    ({"listed": {"commanded": []}}, "takes command.topic"),
    ({"listed": {"states": names("position")}}, "state interface j1/velocity"),
    ({"listed": {"commands": names("effort")}}, "command interface j1/position"),
    ({"other": replace(HOLD, state="active")}, "other claims j1/position"),
    ({"other": replace(OURS, commands=names("velocity"))}, "other claims j1/velocity"),
    ({"other": HOLD, "stop": action(activate=("hold", "other"))}, "claim j1/position"),
    ({"hold": replace(HOLD, commands=["big_j1/position"])}, "would not hold j1"),
    ({"hold": CHAINED, "pid": FOLLOWER}, "pid/j1/position, which is not available"),
    ({"settings": {FROM_LAST_COMMAND: True}}, f"Set its {FROM_LAST_COMMAND} to false"),
    ({"settings": {}}, "needs a newer ros2_controllers"),
    ({"hold": replace(HOLD, type="ur/ScaledJointTrajectoryController"), "settings": {}}, "jump"),
    ({"mode": ListedController("kuka_controllers/ControlModeHandler", "active")}, "floating"),
    ({"hold": replace(HOLD, type=FORWARD)}, "only forwards commands"),
    ({"hold": BY_EFFORT, "settings": GAINS | {"gains.big_j1.p": 0.0}}, "gains.big_j1.p"),
    ({"hold": FOLLOWER, "settings": GAINS}, f"Set its {FROM_PRESENT_STATE} to true"),
    ({"hold": FOLLOWER, "settings": {FROM_PRESENT_STATE: True}}, "gains.j1.p"),
]


@pytest.mark.parametrize("case", RIGHT)
def test_a_switch_that_would_hold_the_robot_passes(case):
    assert judge(**RIGHT[case]) is None


@pytest.mark.parametrize(("changes", "words"), WRONG, ids=[words for _, words in WRONG])
def test_a_switch_that_would_not_is_refused_with_its_cause(changes, words):
    assert words in judge(**changes)


def test_a_switch_is_done_only_when_both_halves_are():
    assert remaining_switch(action(), ["ours"]) == Switch(("hold",), ("ours",))
    assert remaining_switch(action(), []) == Switch(("hold",), ())
    assert not remaining_switch(action(), ["ours", "hold"]).is_empty
    assert remaining_switch(action(deactivate=("hold",)), ["hold"]).is_empty  # or it would loop
    assert remaining_switch(action(), ["hold", "broadcaster"]).is_empty
