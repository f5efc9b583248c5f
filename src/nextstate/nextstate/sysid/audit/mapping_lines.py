"""The lines of a mapping file that undo a mistake, on top of what that file does already."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import yaml

from nextstate.core.arrays import Array
from nextstate.logs.log import Origin
from nextstate.logs.mapping import LogMapping
from nextstate.logs.names import match_joints
from nextstate.robot.robot import Robot
from nextstate.sysid.audit.hypothesis import DEGREE, Order


@dataclass(frozen=True)
class Change:
    """What one signal needs: each column is scaled, and then each joint takes one."""

    order: Order
    scales: Array

    @property
    def is_reordered(self) -> bool:
        """Whether any joint takes another's column."""
        return self.order != tuple(range(len(self.order)))

    @property
    def is_none(self) -> bool:
        """Whether the signal is right as it is."""
        return not self.is_reordered and bool((self.scales == 1).all())


def mapping_lines(robot: Robot, origin: Origin, changes: Mapping[str, Change]) -> list[str]:
    """An instruction, and under it one whole line for each signal that has to change."""
    mapping, lines = origin.mapping, []
    for name, change in changes.items():
        if name not in origin.signals or change.is_none:
            continue
        if _mixes(mapping, name) and len(set(change.scales)) > 1:
            return ["The gears couple these joints, so check gear_ratios in the mapping file."]
        fields = {name: _signal_fields(robot, mapping, name, change)}
        text = yaml.safe_dump(fields, default_flow_style=True, sort_keys=False, width=math.inf)
        lines.append(f"  {text.strip()[1:-1]}")
    if not lines:
        return []
    if mapping.model_fields_set:
        return ["In the mapping file, in place of what it has for the same signals:", *lines]
    return ["In a mapping file, given with --mapping:", *lines]


def _mixes(mapping: LogMapping, name: str) -> bool:
    if not mapping.signals[name].motor_side:
        return False
    return bool((mapping.gears != np.diag(np.diag(mapping.gears))).any())


def _signal_fields(robot: Robot, mapping: LogMapping, name: str, change: Change) -> dict[str, Any]:
    signal, names = mapping.signals[name], mapping.joints or list(robot.joints)
    fields = signal.model_dump(exclude_defaults=True)
    ours = match_joints(robot.joints, names, "mapping")
    order = list(signal.order or names)
    places = [order.index(joint) for joint in ours]  # of the log's columns, in the mapping's lists
    factors = np.ones(len(names))
    factors[places] = change.scales
    if signal.offset and (factors != 1).any():
        fields["offset"] = _numbers(factors * signal.offset)
    as_radians = not signal.scale and signal.unit in (None, "rad", "rad/s")
    if as_radians and (np.abs(change.scales) == DEGREE).all():
        quantity = robot.spec.command.kind if name == "command" else name
        fields["unit"] = "deg" if quantity == "position" else "deg/s"
        factors = np.sign(factors)
    if (factors != 1).any():
        fields["scale"] = _numbers(factors * (signal.scale or 1.0))
    if change.is_reordered:
        for joint, column in zip(ours, change.order, strict=True):
            order[places[column]] = joint
        fields["order"] = order
    return fields


def _numbers(values: Array) -> list[float]:
    rounded = (float(f"{value:.7g}") + 0.0 for value in values)
    return [int(value) if value.is_integer() else value for value in rounded]
