"""MuJoCo behind the engine interface."""

from typing import Any

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.sim.engine import BodyChanges, Drive, EffortLaw, Engine, Servos
from nextstate.sim.mujoco.arm_model import ArmModel
from nextstate.sim.mujoco.window import Viewer, mujoco

_TINY = 1e-9  # MuJoCo leaves out a constraint whose bound is zero


class MuJoCoEngine(Engine):
    """Rotor inertia is MuJoCo's armature, and dry friction its friction loss.

    MuJoCo's actuators are explicit once they saturate, and a stiff one then chatters for good. So
    a servo is a tendon's friction loss: a soft constraint on velocity with a bound on its force,
    which the solver settles together with dry friction and the joint limits.
    """

    def __init__(self, robot: Robot, window: bool = False) -> None:
        super().__init__(robot, window)
        self._window = Viewer(window)
        self._has_objects = bool(robot.solid_objects)
        self._load(BodyChanges())
        self.set_state(State(robot.home, np.zeros_like(robot.home)))

    @property
    def model(self) -> Any:
        """MuJoCo's model, with the present parameters."""
        return self._model

    def set_state(self, state: State) -> None:
        self._qpos[self._dofs] = state.position
        self._qvel[self._dofs] = state.velocity

    def read_state(self) -> State:
        return State(self._qpos[self._dofs], self._qvel[self._dofs])

    def read_objects(self) -> Array:
        return self._arm.read_objects(self._data) if self._has_objects else super().read_objects()

    def place_objects(self, poses: Array) -> None:
        if self._has_objects:
            self._arm.place_objects(self._data, poses)
            self._forget_contacts()

    def step(self, effort: Array | EffortLaw) -> None:
        if callable(effort):
            for _ in range(self.substeps):
                self._advance(effort(self.read_state()), 1)
        else:
            self._advance(effort, self.substeps)
        self._window.sync()

    def drive(self, drive: Drive) -> None:
        if self.robot.servo.is_identity:
            super().drive(drive)
            return
        model, data, step = self._model, self._data, self.physics_step
        servos = Servos(self, drive)
        damping = np.maximum(servos.final_damping, _TINY)
        # At an impedance of a half this is the constraint's acceleration for each N m.
        model.tendon_invweight0[:] = 1 / (step * damping)
        bounds = model.tendon_frictionloss
        for _ in range(self.substeps):
            state = self.read_state()
            stalled, limit, self._applied[self._dofs] = servos.next_step(state)
            np.maximum(limit, _TINY, out=bounds)
            mujoco.mj_step1(model, data)
            last = data.nf  # the tendons' rows follow those of the joints' friction
            data.efc_aref[last - len(bounds) : last] = (stalled / damping - state.velocity) / step
            mujoco.mj_step2(model, data)
            if self._has_objects:
                self._wrenches.append(self._arm.contact_wrench(data))
        bounds.fill(0.0)
        self._window.sync()

    def set_parameters(self, parameters: BodyChanges) -> None:
        before = self._data
        self._load(parameters)
        for field in ("qpos", "qvel", "mocap_pos", "mocap_quat"):
            getattr(self._data, field)[:] = getattr(before, field)

    def close(self) -> None:
        self._window.close()

    def _advance(self, effort: Array, steps: int) -> None:
        self._applied[self._dofs] = effort
        if not self._has_objects:
            mujoco.mj_step(self._model, self._data, steps)
            return
        for _ in range(steps):
            mujoco.mj_step(self._model, self._data)
            self._wrenches.append(self._arm.contact_wrench(self._data))

    def _load(self, parameters: BodyChanges) -> None:
        self._arm = arm = ArmModel(self.robot, parameters, self.physics_step, self.window)
        self._model, self._dofs = arm.model, arm.dofs
        self._data = data = mujoco.MjData(arm.model)
        # Views, since MuJoCo makes a new one on each access.
        self._qpos, self._qvel, self._applied = data.qpos, data.qvel, data.qfrc_applied
        self._window.show(arm.model, data)
