"""Rotor inertia for an engine with rigid contacts and no rotors, as torques that it is given."""

from typing import Any

import mujoco
import numpy as np

from nextstate.core.arrays import Array

_HARDNESS = 0.999  # of a constraint, of which 1 is rigid
_NO_SPRING = -1e-9  # DART stops a contact, and hardly pushes it back out


class Flywheels:
    """Each rotor has a velocity of its own, and trades momentum with its joint on every step.

    The trade is what makes both end the step alike, as foreseen by a rigid copy of the model. Where
    the engine's contacts do otherwise, the rotor slips for a few steps, and no momentum is lost.
    Arrays are in the order of ``qvel``.
    """

    def __init__(self, model: Any, step: float) -> None:
        """``model`` becomes that copy."""
        self.model, self.data, self._step = model, mujoco.MjData(model), step
        self._inertia = model.dof_armature + step * model.dof_damping  # which makes it implicit
        for part in ("geom", "pair", "jnt", "dof"):
            getattr(model, f"{part}_solref")[:] = [_NO_SPRING, -_HARDNESS / step]
            getattr(model, f"{part}_solimp")[:, :2] = _HARDNESS
        model.geom_condim[:] = np.minimum(model.geom_condim, 3)  # DART has sliding friction only
        model.pair_dim[:] = np.minimum(model.pair_dim, 3)
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
        self.pushes: Array = self.data.xfrc_applied  # a view
        self.start(np.zeros(model.nv))

    def start(self, qvel: Array) -> None:
        """Turn with the joints."""
        self._velocity = qvel.copy()
        self.data.qacc_warmstart[:] = 0.0

    def passed_on(self, qpos: Array, qvel: Array, torque: Array, servo_damping: Array) -> Array:
        """What reaches the links over the coming step, with the model's springs and dampers."""
        model, data, step = self.model, self.data, self._step
        model.dof_armature[:] = inertia = self._inertia + step * servo_damping
        data.qpos[:], data.qvel[:] = qpos, qvel
        data.qfrc_applied[:] = torque + inertia * (self._velocity - qvel) / step
        mujoco.mj_forward(model, data)
        data.qacc_warmstart[:], self._velocity = data.qacc, qvel + step * data.qacc
        return np.asarray(data.qfrc_smooth + data.qfrc_bias - inertia * data.qacc)
