"""What both Gazebo engines need: a server in this process, and joints that it calls back for."""

import ctypes
import importlib
import os
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any

from nextstate.core.errors import InputError

MODEL = "robot"
DIVERGED = 1e6  # rad/s and N m; Gazebo's solver aborts the process on values that overflow
FOLDER = "@FOLDER@"  # stands for that of the world's files, in any of them

_WORLD = """<?xml version="1.0"?>
<sdf version="1.10">
  <world name="nextstate">
    <physics name="stepped" type="dart">
      <max_step_size>{step}</max_step_size>
      <real_time_factor>0</real_time_factor>
    </physics>
    <gravity>{gravity}</gravity>
    <plugin filename="gz-sim-physics-system" name="gz::sim::systems::Physics"/>
    {models}
  </world>
</sdf>
"""


def world_sdf(step: float, gravity: Sequence[float], models: str) -> str:
    """A world that runs as fast as it can."""
    return _WORLD.format(step=step, gravity=" ".join(map(str, gravity)), models=models)


def refuse_window(window: bool) -> None:
    """The server in this process has none."""
    if window:
        raise InputError("window: Gazebo runs without one. Accepted with: pybullet, mujoco")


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


class Hooks:
    """What the server calls around each physics step.

    They hold no reference to the server, since such a cycle runs through C++ and is never freed.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.placed = False  # whether Gazebo has been told the state
        self.simulating = False  # whether the physics has taken up every joint
        self.driving = False  # whether a tick is under way
        self.error: BaseException | None = None
        self.joints: list[Any] = []
        self._sim, self._names = _import_gazebo(), names

    def drive(self, entities: Any) -> None:
        """Place the joints if need be, and apply the torque. Gazebo does both within the step."""
        raise NotImplementedError

    def read(self, entities: Any) -> None:
        """Take the state that the step led to."""
        raise NotImplementedError

    def model(self, entities: Any, name: str) -> Any:
        """One of the world's."""
        sim = self._sim
        return sim.Model(sim.World(sim.world_entity(entities)).model_by_name(entities, name))

    def before(self, _info: Any, entities: Any) -> None:
        """Called before the physics."""
        try:
            if not self.joints:
                self._find_joints(entities)
            if self.driving and self.error is None:
                self.drive(entities)
        except BaseException as error:  # raised here, it would silently stop the server
            self.error = error

    def after(self, _info: Any, entities: Any) -> None:
        """Called after it."""
        try:
            if not self.simulating:
                self.simulating = all(joint.position(entities) for joint in self.joints)
            elif self.driving and self.placed and self.error is None:
                self.read(entities)
        except BaseException as error:
            self.error = error

    def _find_joints(self, entities: Any) -> None:
        model = self.model(entities, MODEL)
        joints = [self._sim.Joint(model.joint_by_name(entities, name)) for name in self._names]
        for joint in filter(lambda joint: joint.valid(entities), joints):
            joint.enable_position_check(entities, True)
            joint.enable_velocity_check(entities, True)
        self.joints = joints


class Server:
    """A running world. ``files`` are the texts that it names, and ``source`` is for errors."""

    def __init__(self, world: str, files: Mapping[str, str], hooks: Hooks, source: Path) -> None:
        self._hooks = hooks
        with tempfile.TemporaryDirectory(prefix="nextstate-gazebo-") as folder:
            for name, text in {**files, "world.sdf": world}.items():
                Path(folder, name).write_text(text.replace(FOLDER, escape(folder)), "utf-8")
            with _signal_handlers_kept():
                self._fixture = _import_gazebo().TestFixture(str(Path(folder, "world.sdf")))
            self._fixture.on_pre_update(hooks.before)
            self._fixture.on_update(hooks.after)
            self._fixture.finalize()
            self._server = self._fixture.server()
            self._run(1)  # the physics makes the joints, and reads meshes, in its first step
        if not hooks.simulating:  # Gazebo only logs its failures, and runs on
            raise InputError(f"{source}: Gazebo could not simulate it. Its log is above.")

    def tick(self, steps: int) -> None:
        """Run physics steps under the hooks."""
        self._hooks.driving = True
        self._run(steps)

    def close(self) -> None:
        """End the world."""
        self._server = self._fixture = None

    def _run(self, steps: int) -> None:
        hooks = self._hooks
        self._server.run(True, steps, False)
        error, hooks.error, hooks.driving = hooks.error, None, False
        if error is not None:
            hooks.placed = False
            raise error
