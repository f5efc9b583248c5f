"""A recorded run in the viewer, with a slider."""

import numpy as np

from nextstate.logs.log import Log
from nextstate.report.figure import logged_poses
from nextstate.report.viewer import Viewer
from nextstate.runtime.snapshot import Snapshot


class Playback:
    """It plays in real time, and starts over at the end."""

    def __init__(self, viewer: Viewer, log: Log) -> None:
        self._viewer, self._log = viewer, log
        self._times = np.maximum.accumulate(log.time) - log.time[0]
        self._duration = max(float(self._times[-1]), 0.01)
        self._slider = viewer.server.gui.add_slider("Time, s", 0.0, self._duration, 0.01, 0.0)
        self._is_playing = viewer.server.gui.add_checkbox("Play", True)

    def advance(self, seconds: float) -> None:
        """Let time pass, and show where the slider then is."""
        if self._is_playing.value:
            self._slider.value = round((self._slider.value + seconds) % self._duration, 3)
        self._viewer.show(self.at(self._slider.value))

    def at(self, time: float) -> Snapshot:
        """Some seconds after the log's start."""
        log, row = self._log, max(int(np.searchsorted(self._times, time, "right")) - 1, 0)
        events = [(self._times[at], kind, text) for at, kind, text in log.events if at <= row]
        return Snapshot(
            float(self._times[row]),
            log.position[row],
            None if log.reference is None else log.reference[row],
            next((text for _, kind, text in reversed(events) if kind == "mode"), ""),
            tuple(f"{at:.1f} s: {text}" for at, kind, text in events if kind == "alarm"),
            None if log.base is None else log.base[row],
            logged_poses(self._viewer.robot, log, row),
        )
