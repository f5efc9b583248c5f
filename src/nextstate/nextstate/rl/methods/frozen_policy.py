"""The robot's own ONNX policy, run for a batch of robots."""

import copy
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.core.arrays import Array
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.rl.part import Part
from nextstate.rl.world import World


def own_policy_file(part: Part[Any]) -> Path:
    """The file, once it is known to run."""
    robot = part.job.given
    if robot.spec.policy.kind != "onnx":
        raise part.refusal(
            f"it starts from the robot's own policy, and that of {robot.path} is of the kind "
            f"{robot.spec.policy.kind}. Accepted: onnx"
        )
    LearnedPolicy(robot)
    return robot.path.parent / (robot.spec.policy.file or "")


class FrozenPolicy:
    """Exports take one robot at a time. The copies share a session, and each has its memory."""

    def __init__(self, path: Path, world: World) -> None:
        self._world, network = world, OnnxPolicy(path)
        self._networks = [copy.copy(network) for _ in range(world.size)]
        for each in self._networks:
            each.reset()

    def __call__(self) -> Array:
        """The actions for the world's present observations. Call it once in a tick."""
        world = self._world
        for index in np.flatnonzero(world.restarted):
            self._networks[index].reset()
        pairs = zip(self._networks, world.observation, strict=True)
        return world.actions.clipped(np.array([network(seen) for network, seen in pairs]))
