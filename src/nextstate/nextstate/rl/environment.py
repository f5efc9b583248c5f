"""A world as the vector environment that Stable-Baselines3 learns from."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from nextstate.core.arrays import Array
from nextstate.rl.world import World

_UNBOUNDED = (-100.0, 100.0)  # PPO wants finite bounds on its actions


def own_observation(world: World) -> Array:
    """What the robot file's policy sees."""
    return world.observation


class Environment(VecEnv):
    """``observe`` gives what the networks see, and ``step`` advances the world."""

    def __init__(
        self,
        world: World,
        observe: Callable[[World], Array],
        step: Callable[[Array], Array],
        action_space: spaces.Box | None = None,
    ) -> None:
        self.world, self._observe, self._step = world, observe, step
        self._observation = observe(world).astype(np.float32)
        seen = spaces.Box(-np.inf, np.inf, self._observation.shape[1:], np.float32)
        low, high = world.robot.spec.policy.action.clip or _UNBOUNDED
        own = spaces.Box(low, high, (world.actions.size,), np.float32)
        super().__init__(world.size, seen, action_space or own)

    def reset(self) -> Any:
        """The world goes on, since it restarts its episodes by itself."""
        self._observation = self._observe(self.world).astype(np.float32)
        return self._observation

    def advance(self, actions: Array) -> tuple[Array, Array]:
        """The next observations and the rewards, without the rest that ``step`` has to give."""
        world, reward = self.world, self._step(actions)
        seen = world.kept_observation if self._observe is own_observation else self._observe(world)
        return seen.astype(np.float32), reward.astype(np.float32)

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        world, before = self.world, self._observation
        reward = self._step(self._actions)
        infos: list[dict[str, Any]] = [{} for _ in range(world.size)]
        # Where time ran out, the last observation stands in for the one that never came.
        for index in np.flatnonzero(world.restarted & ~world.fell):
            infos[index] = {"terminal_observation": before[index], "TimeLimit.truncated": True}
        return self.reset(), reward.astype(np.float32), world.restarted, infos

    def close(self) -> None:
        """The world stays its owner's."""

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """Only ``render_mode`` is ever asked for."""
        return [None] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError("the robots of a world are no environments of their own")

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        raise AttributeError("the robots of a world are no environments of their own")

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs
