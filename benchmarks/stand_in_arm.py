"""The stand-in robot's body: a URDF in MuJoCo, with flaws that only this process knows."""

from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

TIMESTEP = 0.001  # s


class Arm:
    """Keeps its last command forever. Its brakes are on until the first one."""

    def __init__(
        self, urdf: Path, pose: list[float], seed: int, rotors: list[float], payload: float | None
    ) -> None:
        rng = np.random.default_rng(seed)
        drawn = rng.uniform(1.0, 2.0)
        self.payload = drawn if payload is None else payload  # kg
        self._model = model = _compile(urdf, self.payload)
        self._data = mujoco.MjData(model)
        self.joints = [model.joint(index).name for index in range(model.njnt)]
        model.opt.timestep = TIMESTEP
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        model.dof_armature[:] = np.exp(rng.uniform(*np.log([rotors[0], rotors[-1]]), model.nv))
        model.dof_frictionloss[:] += rng.uniform(0.2, 0.6, model.nv)
        model.dof_damping[:] += rng.uniform(0.0, 0.5, model.nv)
        self._strength = rng.uniform(0.8, 0.9, model.nv)
        self._data.qpos[:] = pose or 0.0
        self._bare = _compile(urdf, 0.0)
        self._bare_data = mujoco.MjData(self._bare)
        self.position, self.velocity = self._data.qpos, self._data.qvel
        self.effort = self._data.qfrc_applied
        self.command: np.ndarray | None = None
        self.kind, self.adds_gravity = "effort", False
        self.stiffness = self.damping = np.zeros(model.nv)

    def describe(self) -> str:
        """The flaws, for people."""
        rotors = " ".join(f"{inertia:.2f}" for inertia in self._model.dof_armature)
        return f"payload {self.payload:.2f} kg, rotors {rotors} kg m^2"

    def advance(self, steps: int) -> None:
        """Run for some timesteps."""
        if self.command is None:
            self.velocity[:] = 0.0
            return
        gravity = self._gravity() if self.adds_gravity else 0.0
        if self.kind == "effort":
            self.effort[:] = self._strength * self.command + gravity
            mujoco.mj_step(self._model, self._data, steps)
            return
        for _ in range(steps):
            self.effort[:] = self._strength * self._servo(self.command) + gravity
            mujoco.mj_step(self._model, self._data)

    def _servo(self, command: np.ndarray) -> np.ndarray:
        if self.kind == "velocity":
            return self.damping * (command - self.velocity)
        return self.stiffness * (command - self.position) - self.damping * self.velocity

    def _gravity(self) -> np.ndarray:
        """As a robot's controller computes it, which knows nothing of the payload."""
        self._bare_data.qpos[:] = self.position
        mujoco.mj_forward(self._bare, self._bare_data)
        return self._bare_data.qfrc_bias


def _compile(urdf: Path, payload: float) -> mujoco.MjModel:
    robot = ElementTree.parse(urdf).getroot()
    for link in robot.iter("link"):
        for shape in link.findall("visual") + link.findall("collision"):
            link.remove(shape)
    extension = ElementTree.SubElement(robot, "mujoco")
    ElementTree.SubElement(extension, "compiler", balanceinertia="true")
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, encoding="unicode"))
    if payload:
        load = spec.bodies[-1].add_body(pos=[0.0, 0.0, 0.08])
        load.add_geom(size=[0.05, 0, 0], mass=payload, contype=0, conaffinity=0)
    return spec.compile()
