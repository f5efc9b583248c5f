"""Stepping a batch of MuJoCo models that differ only in their parameters."""

import copy
from typing import Any

import mujoco
import numpy as np
from mujoco import rollout

from nextstate.core.arrays import Array
from nextstate.rl.simulation.memory import Memory

_STATE = mujoco.mjtState


class Rollouts:
    """A model for each robot. They are one and the same until a robot's is edited."""

    def __init__(self, size: int, memory: Memory) -> None:
        self.size, self.memory = size, memory

    def describe(self, model: Any, substeps: int, pushed: int) -> None:
        """Start over with one model for all. Pushes act on the body ``pushed``."""
        self._described, self._models = model, [model] * self.size
        self._substeps, self._pushed = substeps, pushed

    def edit(self, index: int) -> Any:
        """A robot's own model, to be changed before the next roll."""
        if self._models[index] is self._described:
            self._models[index] = copy.copy(self._described)
        return self._models[index]

    def roll(
        self, qpos: Array, qvel: Array, ctrl: Array | None, applied: Array, push: Array | None
    ) -> tuple[Array, Array]:
        """``qpos`` and ``qvel`` one tick later, which the next roll overwrites.

        ``ctrl`` has shape (N, substeps, nu), ``applied`` (N, substeps or 1, nv), ``push`` (N, 3).
        """
        raise NotImplementedError

    def close(self) -> None:
        """Release the threads, if it has any."""


class ThreadedRollouts(Rollouts):
    """One call to MuJoCo, which spreads the robots over threads."""

    def __init__(self, size: int, cores: int) -> None:
        super().__init__(size, Memory())
        self._cores, self._pool = cores, rollout.Rollout(nthread=cores if cores > 1 else 0)

    def describe(self, model: Any, substeps: int, pushed: int) -> None:
        super().describe(model, substeps, pushed)
        self._data = [mujoco.MjData(model) for _ in range(self._cores)]
        width = mujoco.mj_stateSize(model, _STATE.mjSTATE_FULLPHYSICS)
        self._start = np.zeros((self.size, width))
        self._states = np.zeros((self.size, substeps, width))
        self._sensors = np.zeros((self.size, substeps, model.nsensordata))
        self._qpos = slice(1, 1 + model.nq)  # the time comes first
        self._qvel = slice(1 + model.nq, 1 + model.nq + model.nv)

    def roll(
        self, qpos: Array, qvel: Array, ctrl: Array | None, applied: Array, push: Array | None
    ) -> tuple[Array, Array]:
        model, kinds = self._described, int(_STATE.mjSTATE_QFRC_APPLIED)
        first = 0 if ctrl is None else model.nu
        last = first + model.nv
        control = np.zeros((self.size, self._substeps, last + 6 * model.nbody * (push is not None)))
        control[..., first:last] = applied
        if ctrl is not None:
            control[..., :first], kinds = ctrl, kinds | int(_STATE.mjSTATE_CTRL)
        if push is not None:
            control[..., last + 6 * self._pushed :][..., :3] = push[:, None]
            kinds |= int(_STATE.mjSTATE_XFRC_APPLIED)
        self._start[:, self._qpos], self._start[:, self._qvel] = qpos, qvel
        self._pool.rollout(
            self._models,
            self._data,
            self._start,
            control,
            control_spec=kinds,
            skip_checks=True,
            nstep=self._substeps,
            state=self._states,
            sensordata=self._sensors,
        )
        return self._states[:, -1, self._qpos], self._states[:, -1, self._qvel]

    def close(self) -> None:
        self._pool.close()
