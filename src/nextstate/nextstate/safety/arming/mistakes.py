"""The usual ways in which a robot file and its robot disagree."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from nextstate.core.arrays import Array
from nextstate.robot.robot import Robot

_GROUP = 3  # so that weighing one does not hold up a tick


@dataclass(frozen=True, eq=False)
class Mistake:
    """The matrices take our states and our commands to those of the description's joints."""

    message: str  # empty if the file is right
    states: Array
    commands: Array
    rarity: float  # minus twice its log prior odds
    other_gravity: bool = False  # whether ``command.adds_gravity`` is wrong


def mistakes(robot: Robot) -> Iterator[list[Mistake]]:
    """In small groups that read the states alike. The first group starts with the right file."""
    names, same = robot.joints, np.eye(len(robot.joints))
    flips = [(name, same - 2 * np.diag(row)) for name, row in zip(names, same, strict=True)]
    swaps = [
        (f"{names[i]} and {names[j]}", same - np.outer(same[i] - same[j], same[i] - same[j]))
        for i, j in combinations(range(len(names)), 2)
    ]
    order = "List the joints in the order of the controller's own"
    # Each kind shares its chance among its joints. Commands go wrong more often than states.
    flip_rarity, swap_rarity = 2 * math.log(len(flips)), 2 * math.log(max(len(swaps), 1))
    group = [Mistake("", same, same, 0.0)]
    if robot.servo.is_identity:
        group.append(Mistake(_gravity(robot), same, same, 0.0, other_gravity=True))
    for name, flip in flips:
        group.append(Mistake(f"the command of {name} has the wrong sign", same, flip, flip_rarity))
    for pair, swap in swaps:
        message = f"the commands of {pair} are swapped. {order}"
        group.append(Mistake(message, same, swap, swap_rarity))
    yield from (group[start : start + _GROUP] for start in range(0, len(group), _GROUP))
    for name, flip in flips:
        mirrored = f"the axis of {name} is mirrored: it turns against its description"
        yield [
            Mistake(mirrored, flip, flip, flip_rarity + 1),
            Mistake(f"the position of {name} has the wrong sign", flip, same, flip_rarity + 5),
        ]
    for pair, swap in swaps:
        renamed = f"the joints {pair} are swapped: each has the other's name"
        yield [
            Mistake(renamed, swap, swap, swap_rarity + 2),
            Mistake(f"the positions of {pair} are swapped", swap, same, swap_rarity + 5),
        ]


def _gravity(robot: Robot) -> str:
    if robot.spec.command.adds_gravity:
        return (
            "command.adds_gravity is true, but the robot does not carry its own weight. Set it to "
            "false, or if it does and holds a heavy load, set adaptation.payload_mass"
        )
    if robot.spec.adaptation.payload_mass:
        return (
            "command.adds_gravity is false, but the robot adds its own gravity torque. Set it to "
            "true, or if it does not and holds less than declared, lower adaptation.payload_mass"
        )
    return (
        "command.adds_gravity is false, but the robot adds its own gravity torque. Set it to true"
    )
