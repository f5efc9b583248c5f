"""MuJoCo behind the engine interface."""

import importlib
import logging
import os
import threading
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from nextstate.arrays import Array
from nextstate.engines.engine import EffortLaw, Engine, Parameters
from nextstate.engines.loaded_urdf import loaded_urdf
from nextstate.errors import InputError
from nextstate.robot.robot import Robot
from nextstate.ticks import State

try:
    import mujoco
except ImportError as error:
    raise InputError("engine: MuJoCo is not installed. Run: pip install mujoco") from error

_CLOSING_TIME = 10.0  # s
_MESH_FORMATS = (".stl", ".obj")
_HARDEST = mujoco.mjMAXIMP  # constraints are soft by default, and a joint would creep on friction


class MuJoCoEngine(Engine):
    """Rotor inertia is MuJoCo's armature, and dry friction its friction loss."""

    def __init__(self, robot: Robot, window: bool = False) -> None:
        super().__init__(robot, window)
        if window and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise InputError("window: there is no screen (DISPLAY is unset). Run without a window.")
        # Left alone, MuJoCo writes its warnings to a file in the user's working directory.
        mujoco.set_mju_user_warning(logging.getLogger("mujoco").warning)
        self._viewer: Any = None
        self._viewer_threads: set[threading.Thread] = set()
        self._load(Parameters())
        self.set_state(State(robot.home, np.zeros_like(robot.home)))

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
        if self._viewer is not None:
            self._viewer.sync()

    def set_parameters(self, parameters: Parameters) -> None:
        state = self.read_state()
        self._load(parameters)
        self.set_state(state)

    def close(self) -> None:
        if self._viewer is not None:
            self._viewer.close()
            self._viewer = None
            for thread in self._viewer_threads:  # exiting while one still draws is a crash
                thread.join(_CLOSING_TIME)

    def _advance(self, effort: Array, steps: int) -> None:
        self._data.qfrc_applied[self._dofs] = effort
        mujoco.mj_step(self._model, self._data, steps)

    def _load(self, parameters: Parameters) -> None:
        urdf = loaded_urdf(self.robot, parameters, self.window)
        _prepare(urdf, self.window)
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
        if self.window:
            self._open_window()

    def _open_window(self) -> None:
        self.close()  # a viewer is tied to one model
        others = set(threading.enumerate())
        self._viewer = importlib.import_module("mujoco.viewer").launch_passive(
            self._model, self._data, show_left_ui=False, show_right_ui=False
        )
        self._viewer_threads = set(threading.enumerate()) - others
        self._viewer.cam.distance = 3 * self._model.stat.extent


def _prepare(urdf: Element, visuals: bool) -> None:
    """Add MuJoCo's import options, and drop the meshes that it cannot read."""
    options = {"discardvisual": str(not visuals).lower(), "strippath": "false"}
    SubElement(SubElement(urdf, "mujoco"), "compiler", options, fusestatic="false")
    for link in urdf.findall("link"):
        for shape in link.findall("*[geometry]"):
            files = [mesh.attrib["filename"] for mesh in shape.iter("mesh")]
            if any(Path(file).suffix.lower() not in _MESH_FORMATS for file in files):
                link.remove(shape)
