"""MuJoCo's viewer, for both MuJoCo engines."""

import importlib
import logging
import os
import threading
from typing import Any

from nextstate.core import extras
from nextstate.core.errors import InputError

try:
    import mujoco
except ImportError as error:
    raise extras.missing("mujoco", "the engine mujoco") from error

__all__ = ["Viewer", "mujoco"]  # with the error above, where it is missing

_CLOSING_TIME = 10.0  # s


class Viewer:
    """Does nothing unless ``wanted``."""

    def __init__(self, wanted: bool) -> None:
        if wanted and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise InputError("window: there is no screen (DISPLAY is unset). Run without a window.")
        # Left alone, MuJoCo writes its warnings to a file in the user's working directory.
        mujoco.set_mju_user_warning(logging.getLogger("mujoco").warning)
        self._wanted = wanted
        self._viewer: Any = None
        self._threads: set[threading.Thread] = set()

    def show(self, model: Any, data: Any, follow: int | None = None) -> None:
        """Open it on a model, with the camera on a body if one is given."""
        if not self._wanted:
            return
        self.close()  # a viewer is tied to one model
        others = set(threading.enumerate())
        self._viewer = importlib.import_module("mujoco.viewer").launch_passive(
            model, data, show_left_ui=False, show_right_ui=False
        )
        self._threads = set(threading.enumerate()) - others
        camera = self._viewer.cam
        camera.distance = 3 * model.stat.extent
        if follow is not None:
            camera.type, camera.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, follow

    def sync(self) -> None:
        """Draw the present state."""
        if self._viewer is not None:
            self._viewer.sync()

    def close(self) -> None:
        """Close it, if it is open."""
        if self._viewer is not None:
            self._viewer.close()
            self._viewer = None
            for thread in self._threads:  # exiting while one still draws is a crash
                thread.join(_CLOSING_TIME)
