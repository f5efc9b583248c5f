"""Checking a robot file's learned policy, and looking for the cause if it does not behave."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.policy.importers.onnx_file import OnnxFile
from nextstate.policy.importers.rollout import RolloutResult, feeds_back, roll_out
from nextstate.policy.learned.policy import LearnedPolicy
from nextstate.robot.robot import Robot

_USUAL_CAUSES = (
    "Usual causes are the joints' order, the default pose, the gains, the action scale, the rate, "
    "and a description other than the one that it was trained on."
)


@dataclass(frozen=True)
class Check:
    """What is known of a policy. Without a verdict, its spec is still to be completed."""

    robot: Robot
    sizes: list[int]  # of each term, for one tick
    verdict: RolloutResult | None
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        """As plain data."""
        policy, verdict = self.robot.spec.policy, self.verdict
        fields = ("behaves", "fell", "seconds", "asked", "measured", "problems")
        return {
            "robot_file": str(self.robot.path),
            "joints": list(self.robot.joints),
            "rate": self.robot.spec.rate,
            "observations": [
                {"term": spec.term, "size": size, "history": spec.history}
                for spec, size in zip(policy.observations, self.sizes, strict=True)
            ],
            "rollout": verdict and {field: getattr(verdict, field) for field in fields},
            "warnings": self.warnings,
        }


def check_policy(
    robot: Robot,
    network: Callable[[Array], Array] | None = None,
    verdict: RolloutResult | None = None,
) -> Check:
    """Roll the policy out, unless its ``verdict`` is at hand."""
    if not robot.spec.policy.is_learned:
        raise InputError(f"{robot.path}: policy.kind: got 'tracker'. Accepted: onnx or python")
    sizes = LearnedPolicy(robot, network).observations.widths
    verdict, warnings = verdict or roll_out(robot, network), []
    if not verdict.behaves:
        warnings.append(
            f"The policy does not behave in its source simulator: {'; '.join(verdict.problems)}."
        )
        warnings += list(_causes(robot, network)) or [_USUAL_CAUSES]
    if feeds_back(robot, network):
        warnings.append(
            "Its action blows up while the robot does not move. nextstate runs it only while it "
            "is in control, so arm only with the motors on."
        )
    return Check(robot, sizes, verdict, warnings)


def _causes(robot: Robot, network: Callable[[Array], Array] | None) -> Iterator[str]:
    for advice, change in _repairs(robot):
        spec = robot.spec.model_copy(update={"policy": robot.spec.policy.model_copy(update=change)})
        verdict = roll_out(Robot(spec, robot.description, robot.path), network, hasty=True)
        if verdict.behaves and verdict.is_judged:
            yield advice
            return
    policy = robot.spec.policy
    if policy.file and not OnnxFile(robot.path.parent / policy.file).normalises():
        yield (
            "The network does not normalise its input. If it was trained with an observation "
            "normaliser, export it again with that, or for Stable-Baselines3 pass --vecnormalize."
        )
        yield _USUAL_CAUSES


def _repairs(robot: Robot) -> Iterator[tuple[str, dict[str, Any]]]:
    """Changes to the ``policy`` section that undo common mistakes, each with its advice."""
    policy = robot.spec.policy
    action = policy.action
    if action.scale == 1.0:
        for scale in (0.5, 0.25):
            advice = f"It behaves with action.scale: {scale}, so the export may lack its scale."
            yield advice, {"action": action.model_copy(update={"scale": scale})}
    elif np.all(action.scale):
        unscaled = (1 / np.array(action.scale)).tolist()
        terms = [
            spec.model_copy(update={"scale": unscaled}) if spec.term == "last_action" else spec
            for spec in policy.observations
        ]
        yield (
            "It behaves with action.scale: 1 and last_action divided by the present scale, so "
            "the network may apply the action scale itself.",
            {"action": action.model_copy(update={"scale": 1.0}), "observations": terms},
        )
    swaps = {"base_quat_xyzw": "base_quat_wxyz", "base_quat_wxyz": "base_quat_xyzw"}
    for wrong in swaps.keys() & {spec.term for spec in policy.observations}:
        terms = [
            spec.model_copy(update={"term": swaps[wrong]}) if spec.term == wrong else spec
            for spec in policy.observations
        ]
        yield f"It behaves with {swaps[wrong]} in place of {wrong}.", {"observations": terms}
