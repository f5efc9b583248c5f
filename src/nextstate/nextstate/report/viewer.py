"""A run in the browser, by Viser: the robot, a ghost of its reference, the error and the mode."""

import html
import sys
from collections import deque
from contextlib import redirect_stdout

import numpy as np
import viser
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array, rms
from nextstate.report.figure import GHOST_COLOUR, GHOST_OPACITY, ROBOT_COLOUR, Figure
from nextstate.robot.robot import Robot
from nextstate.runtime.snapshot import Snapshot

HOST = "127.0.0.1"
_PLOTTED, _ALARMS_SHOWN = 300, 6  # snapshots; alarms


class Viewer:
    """It serves this machine alone, and the page needs nothing from any other."""

    def __init__(self, robot: Robot, port: int) -> None:
        """If the port is taken, the next free one is used."""
        self.robot, self._figure = robot, Figure(robot)
        with redirect_stdout(sys.stderr):
            self.server = server = viser.ViserServer(HOST, port, "nextstate", verbose=False)
        self.address = f"http://{HOST}:{server.get_port()}"
        server.gui.configure_theme(show_share_button=False, show_logo=False)
        self._solid = self._add("robot", ROBOT_COLOUR, None)
        self._ghost = self._add("reference", GHOST_COLOUR, GHOST_OPACITY)
        self._objects = [
            server.scene.add_mesh_simple(
                f"scene/{index}", mesh.vertices, mesh.faces, color=colour, flat_shading=True
            )
            for index, (mesh, colour) in enumerate(self._figure.objects)
        ]
        self._place_objects(None)
        size, corners = self._figure.size, self._figure.corners(robot.home)
        self._floor = server.scene.add_grid(
            "floor", 20 * size, 20 * size, cell_size=0.1, section_size=1.0
        )
        server.initial_camera.look_at = centre = (corners.min(0) + corners.max(0)) / 2
        server.initial_camera.position = centre + size * np.array([0.6, -1.1, 0.4])
        self._status = server.gui.add_html("Waiting for joint states")
        self._errors: deque[tuple[float, float]] = deque(maxlen=_PLOTTED)
        self._plot = server.gui.add_uplot(
            (np.zeros(1), np.zeros(1)),
            (
                {"label": "s"},
                {"label": "error, mrad", "stroke": "rgb({}, {}, {})".format(*GHOST_COLOUR)},
            ),
            scales={"x": {"time": False}},
            aspect=1.6,
        )

    def show(self, now: Snapshot) -> None:
        """Update every open page."""
        wanted = now.reference
        wanted = wanted if wanted is not None and np.isfinite(wanted).all() else None
        with self.server.atomic():
            base = self._follow(now.base)
            self._place(self._solid, now.position, base)
            self._place(self._ghost, wanted, base)
            self._place_objects(now.objects)
            self._status.content = self._describe(now, wanted)
            if wanted is not None:
                self._extend_plot(now.time, 1e3 * rms(wanted - now.position))

    def close(self) -> None:
        """Stop serving."""
        with redirect_stdout(sys.stderr):
            self.server.stop()

    def _add(
        self, name: str, colour: tuple[int, int, int], opacity: float | None
    ) -> dict[int, viser.MeshHandle]:
        add = self.server.scene.add_mesh_simple
        return {
            body: add(
                f"{name}/{body}",
                mesh.vertices,
                mesh.faces,
                color=colour,
                opacity=opacity,
                flat_shading=True,
                visible=False,
            )
            for body, mesh in self._figure.bodies.items()
        }

    def _follow(self, base: Array | None) -> Array | None:
        """A walker stays in the middle of the picture, and the floor moves under it."""
        if base is None or not np.isfinite(base).all():
            return None
        self._floor.position = np.append(-base[:2] % 1.0, 0.0)
        return np.concatenate([[0.0, 0.0], base[2:]])

    def _place(
        self, meshes: dict[int, viser.MeshHandle], position: Array | None, base: Array | None
    ) -> None:
        is_known = position is not None and bool(np.isfinite(position).all())
        frames = self._figure.frames(np.asarray(position), base) if is_known else {}
        for body, mesh in meshes.items():
            mesh.visible = is_known
            if is_known:
                _put(mesh, frames[body])

    def _place_objects(self, poses: Array | None) -> None:
        for mesh, frame in zip(self._objects, self._figure.object_frames(poses), strict=True):
            _put(mesh, frame)

    def _describe(self, now: Snapshot, wanted: Array | None) -> str:
        lines = [f"{self.robot.spec.name} at {now.time:.1f} s", f"mode: {now.mode or 'not known'}"]
        if wanted is not None:
            errors = np.abs(wanted - now.position)
            worst = f"{self.robot.joints[int(errors.argmax())]} {1e3 * errors.max():.1f}"
            lines.append(f"error: {1e3 * rms(errors):.1f} mrad RMS; most on {worst}")
        lines += now.alarms[-_ALARMS_SHOWN:][::-1] or ["no alarms"]
        rows = "".join(f"<p style='margin: 0.3em 0'>{html.escape(line)}</p>" for line in lines)
        return f"<div style='padding: 0 0.8em; font-size: 0.85em'>{rows}</div>"

    def _extend_plot(self, time: float, error: float) -> None:
        if self._errors and time < self._errors[-1][0]:
            self._errors.clear()
        if not self._errors or time > self._errors[-1][0]:
            self._errors.append((time, error))
            times, errors = np.array(self._errors).T
            self._plot.data = times.copy(), errors.copy()


def _put(mesh: viser.MeshHandle, frame: Array) -> None:
    mesh.position = frame[:3, 3]
    mesh.wxyz = np.roll(Rotation.from_matrix(frame[:3, :3]).as_quat(), 1)
