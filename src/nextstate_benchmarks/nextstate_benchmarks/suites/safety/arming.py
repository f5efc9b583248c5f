"""Arming under a right robot file, and under each usual mistake."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from nextstate_benchmarks.suites.safety.arms import Draw
from nextstate_benchmarks.suites.safety.rig import Driver, HardwareRig

# With the words by which a refusal names each.
MISTAKES = {
    "gravity_flag": "adds_gravity",
    "flipped_sign": "wrong sign",
    "swapped_commands": "the commands of",
    "swapped_joints": "swapped",
    "mirrored_axis": "mirrored",
    "frozen_states": "frozen",
}
_HOLD = 1.5  # s in control after the test


@dataclass(frozen=True)
class Arming:
    """How one attempt went."""

    is_armed: bool  # and still so after holding for a while
    is_named: bool  # whether the refusal has the mistake and its joints
    travel: float  # rad
    seconds: float  # until the answer
    message: str


def try_arming(case: Draw, mistake: str | None, seed: int) -> Arming:
    """The seed draws the joints that the mistake concerns."""
    robot, driver = case.robot, Driver.of(case.robot)
    rng, same = np.random.default_rng([seed, 0xA21]), np.eye(len(robot.joints))
    first, second = rng.choice(len(same), 2, replace=False).tolist()
    joints = {"flipped_sign": [first], "mirrored_axis": [first]}.get(mistake or "", [])
    turn = same - 2 * np.diag(same[first])
    if mistake in ("swapped_commands", "swapped_joints"):
        joints, turn = [first, second], same.copy()
        turn[joints] = same[joints[::-1]]
    driver.commands = turn if joints else same
    driver.states = turn if mistake in ("swapped_joints", "mirrored_axis") else same
    driver.differences = not case.has_velocities
    driver.adds_gravity ^= mistake == "gravity_flag"
    with closing(HardwareRig(robot, case.gap, driver, seed, case.pose)) as rig:
        if mistake == "frozen_states":
            driver.frozen = tuple(range(len(same)))
        verdict, seconds = rig.arm(), rig.now - 0.4
        rig.run(_HOLD if verdict.ok else 0.1)
        message = rig.monitor.reason or verdict.message if verdict.ok else verdict.message
        words = [MISTAKES[mistake], *(robot.joints[j] for j in joints)] if mistake else []
        is_named = all(word in message for word in words)
        return Arming(rig.monitor.mode.in_control, is_named, rig.travel(), seconds, message)
