"""The simulator that an export names as its source."""

from typing import TYPE_CHECKING

import numpy as np

from nextstate.core.arrays import Array
from nextstate.policy.learned.source_spec import SourceSpec, StoredBody, StoredDescription
from nextstate.rl.ranges import nominal
from nextstate.rl.replay import identifiable
from nextstate.rl.simulation.simulator import Grounding

if TYPE_CHECKING:
    from nextstate.rl.job import Job

_FITTING = ("identified", "simopt", "bayessim")


class TorqueOffset(Grounding):
    """A constant torque on each joint, in N m."""

    def __init__(self, offset: Array) -> None:
        self.offset = offset

    def effort(self, rows: Array, commands: Array) -> Array:
        return self.offset


def source_of(job: "Job") -> SourceSpec:
    """The simulator as training had it, at one point of the ranges.

    That is the description's value where a range holds it, and else the range's middle.
    """
    simulator, joints, box = job.simulator, list(job.robot.joints), identifiable(job.box)
    offsets = [each.offset for each in simulator.groundings if isinstance(each, TorqueOffset)]
    has_met_robot = bool(job.logs) and job.recipe.has("offline_to_online")
    if has_met_robot or len(offsets) < len(simulator.groundings):
        return SourceSpec(joints=joints, origin="robot")
    values = {
        name: nominal(name) if low <= nominal(name) <= high else float(low + high) / 2
        for name, low, high in zip(box.names, box.low, box.high, strict=True)
    }
    body = simulator.body_with(values)
    is_refitted = simulator.robot.description.path != job.given.description.path
    delay = max(simulator.delay + values.get("delay", 0.0), 0.0)
    return SourceSpec(
        joints=joints,
        origin="fitted" if any(map(job.recipe.has, _FITTING)) else "recipe",
        description=StoredDescription.of(simulator.robot) if is_refitted else None,
        body=StoredBody.of(body.parameters),
        gain=None if (body.gain == 1.0).all() else body.gain.tolist(),
        offset=np.sum(offsets, axis=0).tolist() if offsets else None,
        delay=delay + simulator.lag + values.get("lag", 0.0),
    )
