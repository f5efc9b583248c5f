"""MuJoCo behind the engine interface."""

from typing import Any
from xml.etree import ElementTree

import numpy as np

from nextstate.arrays import Array
from nextstate.engines.engine import EffortLaw, Engine, Parameters
from nextstate.engines.loaded_urdf import loaded_urdf
from nextstate.engines.mujoco_window import Window, mujoco
from nextstate.robot.robot import Robot
from nextstate.robot.scene_urdf import prepare_for_mujoco
from nextstate.ticks import State

_HARDEST = mujoco.mjMAXIMP  # constraints are soft by default, and a joint would creep on friction


class MuJoCoEngine(Engine):
    """Rotor inertia is MuJoCo's armature, and dry friction its friction loss."""

    def __init__(self, robot: Robot, window: bool = False) -> None:
        super().__init__(robot, window)
        self._window = Window(window)
        self._load(Parameters())
        self.set_state(State(robot.home, np.zeros_like(robot.home)))

    @property
    def model(self) -> Any:
        """MuJoCo's model, with the present parameters."""
        return self._model

    def set_state(self, state: State) -> None:
        self._data.qpos[self._dofs] = state.position
        self._data.qvel[self._dofs] = state.velocity

    def read_state(self) -> State:
        return State(self._data.qpos[self._dofs], self._data.qvel[self._dofs])

    def step(self, effort: Array | EffortLaw) -> None:
        if callable(effort):
            for _ in range(self.substeps):
                self._advance(effort(self.read_state()), 1)
        else:
            self._advance(effort, self.substeps)
        self._window.sync()

    def set_parameters(self, parameters: Parameters) -> None:
        state = self.read_state()
        self._load(parameters)
        self.set_state(state)

    def close(self) -> None:
        self._window.close()

    def _advance(self, effort: Array, steps: int) -> None:
        self._data.qfrc_applied[self._dofs] = effort
        mujoco.mj_step(self._model, self._data, steps)

    def _load(self, parameters: Parameters) -> None:
        urdf = loaded_urdf(self.robot, parameters, self.window)
        prepare_for_mujoco(urdf, self.window)
        spec = mujoco.MjSpec.from_string(ElementTree.tostring(urdf, encoding="unicode"))
        rotors = parameters.rotor_inertia
        rotors = self.robot.rotor_inertia if rotors is None else rotors
        for name, inertia in zip(self.robot.joints, rotors, strict=True):
            spec.joint(name).armature = inertia
        self._model = model = spec.compile()
        self._data = mujoco.MjData(model)
        # Every joint has one coordinate, so positions and velocities share their indices.
        self._dofs = np.array([model.joint(name).id for name in self.robot.joints])
        model.opt.timestep = self.physics_step
        model.opt.gravity = parameters.gravity
        model.dof_solimp[:, :2] = _HARDEST
        model.dof_solref[:, 0] = model.jnt_solref[:, 0] = 2 * self.physics_step
        # A warm start would carry the past over a reset, and an automatic reset hide a blow-up.
        off = mujoco.mjtDisableBit
        for feature in (off.mjDSBL_CONTACT, off.mjDSBL_WARMSTART, off.mjDSBL_AUTORESET):
            model.opt.disableflags |= int(feature)
        self._window.show(model, self._data)
