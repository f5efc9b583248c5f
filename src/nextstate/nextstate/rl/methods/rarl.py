"""Robust adversarial learning (Pinto et al. 2017): a second learner pushes the robot around."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from pydantic import PositiveFloat
from stable_baselines3.common.logger import Logger

from nextstate.rl.actors import as_tensor
from nextstate.rl.environment import Environment
from nextstate.rl.learner import Learner, LearnerDesign, make_ppo
from nextstate.rl.part import Method, Part

if TYPE_CHECKING:
    from nextstate.rl.job import Job

_GRAVITY = 9.81  # m/s^2


class Rarl(Method):
    """It pushes a floating base sideways, and otherwise each joint."""

    kind: Literal["rarl"] = "rarl"
    strength: PositiveFloat = 0.05  # share of the robot's weight, or of each effort limit

    def part(self, job: "Job") -> Part[Any]:
        return RarlPart(self, job)


class RarlPart(Part[Rarl]):
    """Both sides learn from the same rollouts and critic, so the adversary costs no steps."""

    def attach(self, learner: Learner) -> None:
        robot, settings = self.job.robot, self.job.recipe.ppo
        if robot.has_free_base:
            axes = np.eye(3)[: 1 if robot.scene.planar else 2]
            self._forces = self.method.strength * _GRAVITY * robot.scene.mass * axes
        else:
            self._forces = self.method.strength * np.diag(robot.max_effort)
        pushes = spaces.Box(-1.0, 1.0, (len(self._forces),), np.float32)
        # It is never stepped: the adversary takes only its spaces from it.
        view = Environment(learner.world, learner.design.observe, learner.world.step, pushes)
        design = LearnerDesign(options={"net_arch": {"pi": settings.layers, "vf": []}})
        self.adversary = make_ppo(design, view, settings, lambda _: settings.learning_rate)
        self.adversary.vf_coef = 0.0
        self.adversary.set_logger(Logger(None, []))

    def before_step(self, learner: Learner) -> None:
        world, adversary = learner.world, self.adversary
        seen: Any = learner.environment.normalize_obs(learner.design.observe(world))
        with torch.no_grad():
            chosen, value, likelihood = adversary.policy(as_tensor(seen).to(adversary.device))
        action, nothing = chosen.cpu().numpy(), np.zeros(world.size)
        adversary.rollout_buffer.add(seen, action, nothing, world.restarted, value, likelihood)
        force = np.clip(action, -1.0, 1.0) @ self._forces
        if world.robot.has_free_base:
            world.push = force
        else:
            world.efforts = force

    def before_update(self, learner: Learner, buffer: Any) -> None:
        own = self.adversary.rollout_buffer
        learner.logger.record("rarl/push", np.abs(np.clip(own.actions, -1.0, 1.0)).mean())
        own.advantages[:] = -buffer.advantages
        self.adversary.train()
        own.reset()

    def state(self) -> dict[str, Any]:
        policy = self.adversary.policy
        return {"weights": policy.state_dict(), "optimiser": policy.optimizer.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self.adversary.policy.load_state_dict(state["weights"])
        self.adversary.policy.optimizer.load_state_dict(state["optimiser"])
