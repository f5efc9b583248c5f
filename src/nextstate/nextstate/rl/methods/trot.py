"""A clock for a quadruped's policy, and a reward for stepping in time with it.

Left to find a gait by itself, a walker leans and shuffles for tens of millions of steps.
"""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from nextstate.core.arrays import Array
from nextstate.rl.part import Method, Part
from nextstate.rl.policy_changes import change_policy
from nextstate.rl.rewards import Tick
from nextstate.robot.spec.policy import TermSpec

if TYPE_CHECKING:
    from nextstate.rl.job import Job


class Trot(Method):
    """The diagonal pairs of feet swing in turn, each along half a sine."""

    kind: Literal["trot"] = "trot"
    period: float = Field(0.44, ge=0.1, le=5.0)  # s for a step of each pair
    lift: float = Field(0.25, gt=0.0, le=1.0)  # of the base's standing height
    weight: PositiveFloat = 1.5  # the reward for a tick with every foot where it should be

    def part(self, job: "Job") -> Part[Any]:
        return _TrotPart(self, job)


class _TrotPart(Part[Trot]):
    def __init__(self, method: Trot, job: "Job") -> None:
        super().__init__(method, job)
        robot, policy = job.robot, job.robot.spec.policy
        if not robot.has_free_base or len(robot.scene.feet) != 4:
            raise self.refusal(f"{robot.path} is no quadruped. Accepted: a robot on four feet")
        clock = TermSpec(term="gait_phase", params={"period": method.period})
        if clock not in policy.observations:
            if job.recipe.has("fine_tune") or job.recipe.has("residual"):
                raise self.refusal(f"the policy to start from has no clock of {method.period} s")
            change_policy(job, observations=[*policy.observations, clock])
        from nextstate.rl.feet import feet_of  # a recipe can be read without MuJoCo

        standing = feet_of(robot).standing
        ahead, left = (standing[:, :2] > np.median(standing[:, :2], axis=0)).T
        self._turns = np.where(ahead == left, 1.0, -1.0)
        job.reward.additions.append(self._earned)

    def _earned(self, tick: Tick) -> Array:
        method = self.method
        phase = np.sin((tick.goal.time + tick.period) * (2 * np.pi / method.period))
        wanted = np.maximum(phase[:, None] * self._turns, 0.0)
        lifted = np.maximum(tick.feet[1], 0.0) / (method.lift * tick.robot.scene.height)
        earned: Array = method.weight * (1 - 2 * np.abs(lifted - wanted).mean(-1))
        return earned
