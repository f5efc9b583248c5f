"""A simulated target's cameras. They draw its true state, in whichever process."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextstate.core import extras
from nextstate.robot.cameras import Mount, mounts_of
from nextstate.robot.robot import Robot
from nextstate.sim.cameras.optics import Lens, true_camera
from nextstate.sim.cameras.renderer import Light, Piece, Renderer
from nextstate.sim.cameras.scenery import Scenery
from nextstate.sim.cameras.unseen import dressed
from nextstate.sim.gaps.camera_effects import Appearance, CameraError
from nextstate.sim.gaps.conditions import CameraErrors, Look
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.scene_sensors import Stage
from nextstate.vision.camera import calibration_of
from nextstate.vision.images import Rgb


class Picture(NamedTuple):
    """One image of one camera."""

    mount: Mount
    stamp: float  # s since the reset, at which it was exposed
    image: Rgb


class Cameras:
    """Each exposes at its rate. Ticks may be left out, by a caller that cannot keep up."""

    def __init__(self, robot: Robot, gap: Gap, engine: str) -> None:
        self._robot, self._engine, self.mounts = robot, engine, mounts_of(robot)
        self._gap = Gap(effects=[e for e in gap.effects if isinstance(e, CameraError | Appearance)])
        self.calibrations = {each.spec.name: calibration_of(each) for each in self.mounts}
        eyes = np.array([mount.frame(robot, robot.home)[:3, 3] for mount in self.mounts])
        self._scenery = Scenery(robot, eyes)
        self._lenses: dict[str, Lens] = {}
        self._dress: tuple[Look, int] = (Look(), 0)
        self._renderer = _make_renderer(engine, self._scenery.pieces, Light())
        self._tick = math.inf

    def look(self, stage: Stage) -> list[Picture]:
        """The pictures that arrive by this tick.

        A run's first is neither late nor lost, as a camera would have seen that still scene before.
        """
        period, is_first = self._robot.period, stage.tick <= self._tick
        if is_first:
            self._rng = np.random.default_rng([stage.seed, 0xCA3])
            self._exposed = dict.fromkeys(self.calibrations, -1)  # each camera's last frame number
            self._on_the_way: list[tuple[int, Picture]] = []  # with the tick of arrival
        self._tick, stamp = stage.tick, stage.tick * period
        for mount in self.mounts:
            name, number = mount.spec.name, math.floor(stamp * mount.spec.rate + 1e-6)
            if number == self._exposed[name]:
                continue
            self._exposed[name] = number
            now = self._gap.conditions(self._robot, stamp + 1e-6 * period, stage.seed)
            errors = now.camera_errors.get(name, CameraErrors())
            if is_first or self._rng.random() >= errors.loss:
                self._put_on(now.look, stage.seed)
                arrival = stage.tick + (0 if is_first else round(errors.delay / period))
                picture = Picture(mount, stamp, self._expose(mount, errors, stage))
                self._on_the_way.append((arrival, picture))
        arrived = [picture for tick, picture in self._on_the_way if tick <= stage.tick]
        self._on_the_way = [each for each in self._on_the_way if each[0] > stage.tick]
        return arrived

    def close(self) -> None:
        """Release the renderer."""
        self._renderer.close()

    def _put_on(self, look: Look, seed: int) -> None:
        if (dress := (look, 0 if look == Look() else seed)) != self._dress:
            self._dress, before = dress, self._renderer
            self._renderer = _make_renderer(self._engine, *dressed(self._scenery.pieces, *dress))
            before.close()

    def _expose(self, mount: Mount, errors: CameraErrors, stage: Stage) -> Rgb:
        name = mount.spec.name
        camera = true_camera(self.calibrations[name], errors)
        if (lens := self._lenses.get(name)) is None or lens.camera != camera:
            lens = self._lenses[name] = Lens(camera)
        eye = mount.frame(self._robot, stage.position) @ errors.move
        frames = self._scenery.frames(stage.position, stage.objects)
        return lens.photograph(self._renderer.render(frames, eye, lens.view), errors, self._rng)


def _make_renderer(engine: str, pieces: Sequence[Piece], light: Light) -> Renderer:
    """Gazebo's server runs here without its rendering system, so PyBullet draws its state."""
    if engine == "mujoco":
        extras.require("mujoco", "a camera in MuJoCo")
        from nextstate.sim.cameras.mujoco_renderer import MujocoRenderer

        return MujocoRenderer(pieces, light)
    from nextstate.sim.cameras.pybullet_renderer import PybulletRenderer

    return PybulletRenderer(pieces, light)
