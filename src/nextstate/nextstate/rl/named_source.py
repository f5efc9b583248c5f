"""The simulator that an export names as its source."""

from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np

from nextstate.core.arrays import Array
from nextstate.policy.learned.source_spec import SourceSpec, StoredBody, StoredDescription
from nextstate.rl.actors import Actor
from nextstate.rl.ranges import JOINT_GAIN, nominal
from nextstate.rl.replay import identifiable, narrowed
from nextstate.rl.scoring import first_episodes
from nextstate.rl.simulation.simulator import Grounding

if TYPE_CHECKING:
    from nextstate.rl.job import Job

_FITTING = ("identified", "simopt", "bayessim")
# A policy learns to expect some of these. Friction and delay only ever cost it.
_EXPECTED = ("mass", "payload", "gravity", "motor_gain", JOINT_GAIN)
_EPISODES = 16


class TorqueOffset(Grounding):
    """A constant torque on each joint, in N m."""

    def __init__(self, offset: Array) -> None:
        self.offset = offset

    def effort(self, rows: Array, commands: Array) -> Array:
        return self.offset


def source_of(job: "Job", actor: Actor | None = None) -> SourceSpec:
    """The simulator as training had it, at one point of the ranges.

    Without the trained actor, a floating base has the point that is nearest to its description.
    """
    simulator, joints = job.simulator, list(job.robot.joints)
    offsets = [each.offset for each in simulator.groundings if isinstance(each, TorqueOffset)]
    has_met_robot = bool(job.logs) and job.recipe.has("offline_to_online")
    has_met_robot |= job.report.get("on_robot", {}).get("kept", False)
    if has_met_robot or len(offsets) < len(simulator.groundings):
        return SourceSpec(joints=joints, origin="robot")
    values = _chosen_point(job, actor)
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


def _chosen_point(job: "Job", actor: Actor | None) -> dict[str, float]:
    """The inverse model will make the robot move as it would there.

    A policy is tuned for the middle of its ranges. At their light end it overshoots, and making a
    heavy robot that nimble multiplies the sensors' noise. But legs cannot make a floating base
    lighter or heavier, so that one keeps its description unless it falls more there.
    """
    near, middle = _point(job, ()), _point(job, _EXPECTED)
    if near == middle or job.recipe.has("identified"):  # its ranges lie around the robot itself
        return near
    if not job.robot.has_free_base:
        return middle
    if actor is None or not (falls := _falls(job, actor, near)):
        return near
    return middle if _falls(job, actor, middle) < falls else near


def _point(job: "Job", centred: tuple[str, ...]) -> dict[str, float]:
    """The middle of the ranges so named, and of any that does not hold the description's value."""
    box = identifiable(job.box)
    return {
        name: nominal(name)
        if low <= nominal(name) <= high and not name.startswith(centred)
        else round(float(low + high) / 2, 12)
        for name, low, high in zip(box.names, box.low, box.high, strict=True)
    }


def _falls(job: "Job", actor: Actor, point: dict[str, float]) -> int:
    values = np.array(list(point.values()))
    box = narrowed(job.box, list(point), values, values)
    with closing(job.new_world(_EPISODES, 0)) as world:
        world.draw = lambda count: box.draw(world.rng, count)
        return sum(episode.fell for episode in first_episodes(world, actor))
