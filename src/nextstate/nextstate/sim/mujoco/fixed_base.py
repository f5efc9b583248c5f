"""MuJoCo behind the engine interface."""

from typing import Any
from xml.etree import ElementTree

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.robot.scene.from_urdf import prepare_for_mujoco
from nextstate.sim.engine import BodyChanges, Drive, EffortLaw, Engine, Servos
from nextstate.sim.loaded_urdf import loaded_urdf
from nextstate.sim.mujoco.window import Viewer, mujoco

_HARDEST = mujoco.mjMAXIMP  # constraints are soft by default, and a joint would creep on friction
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
        bounds.fill(0.0)
        self._window.sync()

    def set_parameters(self, parameters: BodyChanges) -> None:
        state = self.read_state()
        self._load(parameters)
        self.set_state(state)

    def close(self) -> None:
        self._window.close()

    def _advance(self, effort: Array, steps: int) -> None:
        self._applied[self._dofs] = effort
        mujoco.mj_step(self._model, self._data, steps)

    def _load(self, parameters: BodyChanges) -> None:
        urdf = loaded_urdf(self.robot, parameters, self.window)
        prepare_for_mujoco(urdf, self.window)
        spec = mujoco.MjSpec.from_string(ElementTree.tostring(urdf, encoding="unicode"))
        rotors = parameters.rotor_inertia
        rotors = self.robot.rotor_inertia if rotors is None else rotors
        for name, inertia in zip(self.robot.joints, rotors, strict=True):
            spec.joint(name).armature = inertia
            if not self.robot.servo.is_identity:
                spec.add_tendon(name=name).wrap_joint(name, 1.0)
        self._model = model = spec.compile()
        self._data = data = mujoco.MjData(model)
        # Views, since MuJoCo makes a new one on each access.
        self._qpos, self._qvel, self._applied = data.qpos, data.qvel, data.qfrc_applied
        # Every joint has one coordinate, so positions and velocities share their indices.
        self._dofs = np.array([model.joint(name).id for name in self.robot.joints])
        model.opt.timestep = self.physics_step
        model.opt.gravity = parameters.gravity
        model.dof_solimp[:, :2] = _HARDEST
        model.tendon_solimp_fri[:, :2] = 0.5
        model.dof_solref[:, 0] = model.jnt_solref[:, 0] = 2 * self.physics_step
        # A warm start would carry the past over a reset, and an automatic reset hide a blow-up.
        off = mujoco.mjtDisableBit
        for feature in (off.mjDSBL_CONTACT, off.mjDSBL_WARMSTART, off.mjDSBL_AUTORESET):
            model.opt.disableflags |= int(feature)
        if model.ntendon:  # islands solve with copies of the constraints
            model.opt.disableflags |= int(getattr(off, "mjDSBL_ISLAND", 0))
        self._window.show(model, self._data)
