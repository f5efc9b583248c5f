"""Gazebo Harmonic, stepped inside this process, behind the engine interface."""

import ctypes
import importlib
import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.sim.engine import BodyChanges, Drive, EffortLaw, Engine
from nextstate.sim.loaded_urdf import joint_part, loaded_urdf
from nextstate.sim.rotors import Rotors, servo_law

_MODEL = "robot"
_WORLD = """<?xml version="1.0"?>
<sdf version="1.10">
  <world name="nextstate">
    <physics name="stepped" type="dart">
      <max_step_size>{step}</max_step_size>
      <real_time_factor>0</real_time_factor>
    </physics>
    <gravity>{gravity}</gravity>
    <plugin filename="gz-sim-physics-system" name="gz::sim::systems::Physics"/>
    <include><uri>{urdf}</uri></include>
  </world>
</sdf>
"""
_DIVERGED = 1e6  # rad/s and N m; Gazebo's solver aborts the process on values that overflow


def _import_gazebo() -> Any:
    # The server announces itself to Gazebo's tools. It stays on loopback and apart from others.
    os.environ["GZ_IP"] = "127.0.0.1"
    os.environ["GZ_PARTITION"] = f"nextstate-{os.getpid()}"
    try:
        for types_of_arguments in ("gz.math7", "sdformat14", "gz.common5"):
            importlib.import_module(types_of_arguments)
        sim = importlib.import_module("gz.sim8")
    except ImportError as error:
        raise InputError(
            f"engine: Gazebo Harmonic is not installed ({error}). Run: ./run setup gazebo"
        ) from error
    # conda-forge's build looks for its plugins in the wrong place when the working directory is /.
    for prefix in Path(str(sim.__file__)).resolve().parents[4:5]:
        if (prefix / "conda-meta").is_dir():
            for library in ("SIM", "PHYSICS"):
                os.environ[f"GZ_{library}_INSTALL_PREFIX"] = str(prefix)
    return sim


@contextmanager
def _signal_handlers_kept() -> Iterator[None]:
    """A new server takes over Ctrl-C and SIGTERM, and would swallow them.

    ``signal.signal`` cannot undo that: it fails off the main thread, and drops rclpy's handlers.
    """
    sigaction = ctypes.CDLL(None).sigaction
    room = 512  # bytes, more than any system's ``struct sigaction``
    saved = {int(n): ctypes.create_string_buffer(room) for n in (signal.SIGINT, signal.SIGTERM)}
    for number, action in saved.items():
        sigaction(number, None, action)
    try:
        yield
    finally:
        for number, action in saved.items():
            sigaction(number, action, None)


class _Hooks:
    """What the server calls around each physics step.

    They hold no reference to the server, since such a cycle runs through C++ and is never freed.
    """

    def __init__(self, sim: Any, names: tuple[str, ...], rotors: Rotors, state: State) -> None:
        self.state = state
        self.placed = False  # whether Gazebo has been told ``state``
        self.simulating = False  # whether the physics has taken up every joint
        self.law: EffortLaw | None = None
        self.error: BaseException | None = None
        self._sim = sim
        self._names = names
        self._rotors = rotors
        self._joints: list[Any] = []

    def before(self, _info: Any, entities: Any) -> None:
        """Place the joints if need be, and apply the torque. Gazebo does both within the step."""
        try:
            if not self._joints:
                self._find_joints(entities)
            if self.law is not None and self.error is None:
                self._drive(entities, self.law(self.state))
        except BaseException as error:  # raised here, it would silently stop the server
            self.error = error

    def after(self, _info: Any, entities: Any) -> None:
        """Read the state that the step led to."""
        try:
            if not self.simulating:
                self.simulating = all(joint.position(entities) for joint in self._joints)
            elif self.law is not None and self.placed and self.error is None:
                position = np.array([joint.position(entities)[0] for joint in self._joints])
                velocity = np.array([joint.velocity(entities)[0] for joint in self._joints])
                self.state = State(position, velocity)
        except BaseException as error:
            self.error = error

    def _find_joints(self, entities: Any) -> None:
        sim = self._sim
        model = sim.Model(sim.World(sim.world_entity(entities)).model_by_name(entities, _MODEL))
        joints = [sim.Joint(model.joint_by_name(entities, name)) for name in self._names]
        for joint in filter(lambda joint: joint.valid(entities), joints):
            joint.enable_position_check(entities, True)
            joint.enable_velocity_check(entities, True)
        self._joints = joints

    def _drive(self, entities: Any, effort: Array) -> None:
        state = self.state
        if not np.abs([state.position, state.velocity, effort]).max() < _DIVERGED:
            self.state = State(np.full_like(effort, np.nan), np.full_like(effort, np.nan))
            self.placed = False
            self.law = None
            return
        if not self.placed:
            for joint, at, speed in zip(self._joints, state.position, state.velocity, strict=True):
                joint.reset_position(entities, [at])
                joint.reset_velocity(entities, [speed])
            self.placed = True
        for joint, torque in zip(self._joints, self._rotors.passed_on(state, effort), strict=True):
            joint.set_force(entities, [torque])


class GazeboEngine(Engine):
    """Gazebo's DART physics moves the links, with its own dry friction and joint limits.

    Gazebo has no rotor inertia, so ``Rotors`` takes it off the applied torque. It cannot change
    a mass either, so new parameters start a new server.
    """

    def __init__(self, robot: Robot, window: bool = False) -> None:
        super().__init__(robot, window)
        if window:
            raise InputError("window: Gazebo runs without one. Accepted with: pybullet, mujoco")
        self._sim = _import_gazebo()
        self._start(BodyChanges(), State(robot.home.copy(), np.zeros_like(robot.home)))

    def set_state(self, state: State) -> None:
        self._hooks.state = _copy(state)
        self._hooks.placed = False

    def read_state(self) -> State:
        return _copy(self._hooks.state)

    def step(self, effort: Array | EffortLaw) -> None:
        self._run(effort if callable(effort) else lambda _state: effort, self.substeps)

    def drive(self, drive: Drive) -> None:
        if not self.robot.servo.is_identity and (law := servo_law(self, self._rotors, drive)):
            self.step(law)
        else:
            super().drive(drive)

    def set_parameters(self, parameters: BodyChanges) -> None:
        self._start(parameters, self._hooks.state)

    def close(self) -> None:
        self._server: Any = None
        self._fixture: Any = None

    def _start(self, parameters: BodyChanges, state: State) -> None:
        urdf = loaded_urdf(self.robot, parameters)
        self._rotors = rotors = Rotors(self.robot, _text(urdf), parameters, self.physics_step)
        _prepare(urdf, self.robot)
        self.close()
        self._hooks = _Hooks(self._sim, self.robot.joints, rotors, state)
        gravity = " ".join(map(str, parameters.gravity))
        with tempfile.TemporaryDirectory(prefix="nextstate-gazebo-") as folder:
            model, world = Path(folder, "robot.urdf"), Path(folder, "world.sdf")
            model.write_text(_text(urdf), "utf-8")
            text = _WORLD.format(step=self.physics_step, gravity=gravity, urdf=escape(str(model)))
            world.write_text(text, "utf-8")
            with _signal_handlers_kept():
                self._fixture = self._sim.TestFixture(str(world))
        self._fixture.on_pre_update(self._hooks.before)
        self._fixture.on_update(self._hooks.after)
        self._fixture.finalize()
        self._server = self._fixture.server()
        self._run(None, 1)  # the physics makes the joints in its first step
        if not self._hooks.simulating:  # Gazebo only logs its failures, and runs on
            raise InputError(
                f"{self.robot.description.path}: Gazebo could not simulate it. Its log is above."
            )

    def _run(self, law: EffortLaw | None, steps: int) -> None:
        hooks = self._hooks
        hooks.law = law
        self._server.run(True, steps, False)
        error, hooks.error, hooks.law = hooks.error, None, None
        if error is not None:
            hooks.placed = False
            raise error


def _prepare(urdf: Element, robot: Robot) -> None:
    """Fix the base to the world, and leave damping to ``Rotors``."""
    children = {child.get("link") for child in urdf.findall("joint/child")}
    base = next(n for link in urdf.findall("link") if (n := link.attrib["name"]) not in children)
    urdf.set("name", _MODEL)
    SubElement(urdf, "link", name="world")
    mount = SubElement(urdf, "joint", name="nextstate_base_mount", type="fixed")
    SubElement(mount, "parent", link="world")
    SubElement(mount, "child", link=base)
    # DART treats damping implicitly but not the friction beside it, which on a link that is
    # light without its rotor would multiply that friction.
    for name in robot.joints:
        joint_part(urdf, name, "dynamics").set("damping", "0")


def _text(urdf: Element) -> str:
    return ElementTree.tostring(urdf, encoding="unicode")


def _copy(state: State) -> State:
    return State(np.array(state.position, dtype=float), np.array(state.velocity, dtype=float))
